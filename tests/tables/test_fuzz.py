from benchmarks.fuzz import run_case


def test_damaged_input_ends_in_a_result_or_a_demur_error(tmp_path):
    crashes = []
    for case in range(1500):
        try:
            run_case(case, tmp_path / "input")
        except Exception as error:
            crashes.append((case, repr(error)))
    assert crashes == []
