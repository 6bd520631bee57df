import pytest

from loopdesign.report.display import Prediction, figure, percent


@pytest.mark.parametrize(
    ("mean", "sd", "text", "interval"),
    [
        (27.7412, 4.9, "27.7", "19.7 to 35.8"),
        (15432.1, 300, "15432", "14939 to 15926"),
        (0.00123, 0.0001, "0.00123", "0.00107 to 0.00139"),
        (-0.01, 20, "0", "-33 to 33"),
        (3.2e-9, 1e-9, "3.2e-09", "1.56e-09 to 4.84e-09"),
        (0, 0, "0", "0 to 0"),
    ],
)
def test_a_prediction_has_the_digits_that_its_interval_justifies(mean, sd, text, interval):
    prediction = Prediction.of({"mean": mean, "sd": sd}, None)
    assert (prediction.text, prediction.interval) == (text, interval)


def test_everyday_numbers_have_no_exponent():
    assert [figure(value, 2) for value in (1234.5, 99.7, 0.0456, -0.0)] == ["1234", "100", "0.046", "0"]


def test_a_chance_is_never_rounded_to_a_certainty():
    assert [percent(chance) for chance in (0.0001, 0.5, 0.9999)] == ["under 1%", "50%", "over 99%"]
