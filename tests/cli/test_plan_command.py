from monitor.cli.main import main


def test_a_share_may_be_a_percentage(capsys):
    for rate, power in (("0.1", "0.9"), ("10%", "90%")):
        assert main(["plan", "--effect", "5%", "--rate", rate, "--power", power]) == 0
    _, first, second = capsys.readouterr().out.split("Sample size")
    assert first == second
