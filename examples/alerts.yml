# Prometheus rules for `demur serve`, scraped under the job "demur". Adjust the numbers to your
# traffic. Replicas report the same figures, so each rule takes the max over them, never the sum.
# With several monitors, give each its own job.
groups:
  - name: demur
    rules:
      - alert: DemurDown
        expr: max by (job) (up{job="demur"}) == 0
        for: 5m
        annotations:
          summary: No replica can read the monitor's state.

      - alert: DemurModelGotWorse
        expr: max by (job) (demur_alarm) == 1
        annotations:
          summary: The model errs more than it did. Once that is dealt with, DELETE /v1/alarm.

      - alert: DemurPromiseFails
        expr: max without (instance) (demur_promise_fails{period="all"}) == 1
        annotations:
          summary: "The guaranteed bounds show that {{ $labels.figure }} misses its target."

      # This is approximate and is looked at all the time, so it will sometimes be wrong.
      - alert: DemurPromiseSlipping
        expr: >-
          max without (instance) (
            demur_promise_high{period="7d", figure!="answered_error"} < demur_promise_target
            or demur_promise_low{period="7d", figure="answered_error"} > demur_promise_target
          )
        for: 1h
        annotations:
          summary: "Over the last week, {{ $labels.figure }} seems to miss its target."

      - alert: DemurGroupLessAccurate
        expr: >-
          max without (instance) (
            demur_estimate_high{figure="accuracy", period="30d", column!=""}
            < ignoring (column, group) group_left ()
            (demur_estimate{figure="accuracy", period="30d", column=""} - 0.05)
          )
        for: 1h
        annotations:
          summary: "Accuracy for {{ $labels.column }} {{ $labels.group }} seems 5 points below that of all."

      - alert: DemurLabelsBehind
        expr: max by (job) (min_over_time(demur_pending[1d])) > 200
        annotations:
          summary: Over 200 queries have lacked a label all day, which widens the bounds.
