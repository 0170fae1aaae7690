"""The earlier name of `MonitoredPolicy`."""

from demur.monitor.monitored_policy import MonitoredPolicy

Front = MonitoredPolicy
