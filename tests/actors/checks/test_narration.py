"""`narration-bijection`, and the numbers that it finds in prose."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weatherproof.actors.checks.inputs import Inputs
from weatherproof.actors.checks.narration import check
from weatherproof.actors.checks.narration.numbers import find_numbers
from weatherproof.schemas.simspec_files import read_simspec


def judge(narration, *claims, **more):
    claims = [{"id": f"c{n}", "quantity": f"q{n}", **claim} for n, claim in enumerate(claims)]
    spec = {"paper": {"numerical_claims": claims}, "narration": narration, **more}
    return check(Inputs(read_simspec(spec)))


@pytest.mark.parametrize(
    ("text", "value", "unit"),
    [
        ("after 1,000 steps", 1000, None),
        ("1\u202f250\u202f000 cells", 1.25e6, None),
        ("2.5 million cells", 2.5e6, None),
        ("It is 5e-3.", 0.005, None),
        ("5 × 10⁻³", 0.005, None),
        ("5x10^-3 s", 5, "ms"),
        ("10⁶", 1e6, None),
        ("at −13.6 eV", -13.6, "eV"),
        ("at –13.6 eV", -13.6, "eV"),
        ("**78%** of it", 0.78, None),
        ("78 per cent", 0.78, "1"),
        ("0.78", 78, "%"),
        ("0,78", 0.78, None),
        ("V=.78", 0.78, None),
        ("3/4 of it", 0.75, None),
        ("0.5 µm", 500, "nm"),
        ("a 500-nm laser", 5e-7, "m"),
        ("500nm", 500, "nm"),
        ("0.5 micrometres", 500, "nm"),
        ("3 km per hour", 0.833, "m/s"),
        ("9.81 m s⁻² in all", 9.81, "m/s^2"),
        ("9.81 m/s2", 981, "cm s-2"),
        ("1.2 kg m-3", 1.2, "g/L"),
        ("3.1 ± 0.2 mm", 3.1e-3, "m"),
        ("90°", 1.571, "rad"),
        ("20 °C", 20, "degC"),
        ("4 in a row", 4, "mm"),
        ("four fringes", 4, None),
        ("a Reynolds number of 2000.", 2000, None),
        (r"$5 \times 10^{-3}$", 0.005, None),
        (r"$\lambda = 0.5\,\mu\mathrm{m}$", 500, "nm"),
        (r"$d = 5\,\mathrm{mm}$", 0.005, "m"),
        (r"$d = 5 \text{ mm}$", 0.005, "m"),
        (r"\(c \approx 3\cdot10^8~\text{m/s}\)", 2.998e8, "m s-1"),
        (r"$c = 3 \times 10^{8} m/s$", 2.998e8, "m s-1"),
        (r"$V = 78\%$", 0.78, None),
        (r"$N = 1{,}000$", 1000, None),
        (r"$m = 4$", 4, None),
        (r"$\frac{1}{2}$", 0.5, None),
        (r"\SI{500}{nm}", 0.5, "um"),
    ],
)
def test_a_number_is_read_as_people_write_it(text, value, unit):
    assert judge({"what": text}, {"value": value, "unit": unit}).status == "pass"
    assert judge({"what": text}, {"value": value * 1.2, "unit": unit}).status == "fail"


@pytest.mark.parametrize(
    "text",
    [
        "1. Open it.\n2) Drag.\n  - 3. Look.\n## 4.1 Fringes\nStep 5: (1) wait and (2) see",
        "See Figure 3, Fig. 2b, Figs. 4 and 5, Eq. (12), equations 3–5, Table S1 and §2.1.",
        "Young's 1801 experiment, redone in 1961 (Tonomura et al., 1989) [3, 4], in the 1990s.",
        "In m s-1, kg m^-3, W/m2, cm² or s^(-1), for CO2, x_1 and the 2nd peak, in 3D or 2-D.",
        r"$I = 4 I_0 \cos^2(\phi/2)$, $E = \frac{1}{2} m v^{2}$, $1 - e^{-2t}$, 2π, λ/2 and 1/r",
        "[the paper](https://example.org/abs/2610.00313), doi:10.1000/182, on 2024-05-17",
    ],
)
def test_what_is_no_quantity_raises_no_alarm(text):
    assert judge({"what": text}).details["unsourced_numbers"] == []


@pytest.mark.parametrize("text", ["500 mm", "500 s", "−500 nm", "Figure 500"])
def test_the_same_digits_are_not_the_same_quantity(text):
    assert judge({"what": text}, {"value": 500, "unit": "nm"}).status == "fail"


def test_a_range_has_two_ends_and_one_unit():
    claims = {"value": 0.4, "unit": "um"}, {"value": 0.7, "unit": "um"}
    for text in ("400–700 nm", "400-700 nm", "from 400 to 700 nm"):
        assert judge({"why": text}, *claims).status == "pass"


@pytest.mark.parametrize(
    ("number", "within"), [("1.05", True), ("1.051", False), ("0.95", True), ("0.949", False)]
)
def test_both_sides_of_five_per_cent(number, within):
    narration = {"segments": [{"markdown": f"about {number}"}]}
    assert judge(narration, {"value": 1}).status == ("pass" if within else "fail")
    constants = {"constants": [{"name": "n", "value": 1}]}
    assert judge(narration, physics=constants).status == ("pass" if within else "warn")


def test_an_invented_number_warns_at_its_line(tmp_path):
    (path := tmp_path / "s.yaml").write_text(
        "viz: {sliders: [{default: 0.25, unit: mm}]}\n"
        "narration:\n  what: It starts at 250 µm.\n  try_it: Wait for 2000 steps.\n"
    )
    found = check(Inputs(read_simspec(path)))
    assert (found.status, found.details["unsourced_numbers"]) == ("warn", ["2000"])
    assert found.location.line == 4 and found.remediation_hint
    (issue,) = found.details["issues"]
    assert (issue["path"], issue["line"], issue["severity"]) == ("narration.try_it", 4, "warning")


@pytest.mark.parametrize(
    ("verification", "status"),
    [
        ("verified", "pass"),
        ({"status": "Verified"}, "pass"),
        ("partially-verified", "fail"),
        ({"status": "unverified"}, "fail"),
        (None, "fail"),
    ],
)
def test_a_referenced_claim_is_verified_or_has_the_caveat(verification, status):
    claim, narration = {"value": 3, "verification": verification}, {"claims_referenced": ["c0"]}
    assert judge(narration, claim).status == status
    caveat = {"caveats": ["It was *Not* independently\nverified."]}
    assert judge(narration | caveat, claim).status == "pass"


def test_a_qualitative_claim_is_quoted_by_its_words():
    assert judge({"what": "It is Gaussian."}, {"value": "gaussian"}).status == "pass"
    assert judge({"what": "It is flat."}, {"value": "gaussian"}).details["missing_claims"] == ["c0"]


def test_a_reference_to_no_claim_warns():
    found = judge({"what": "3", "claims_referenced": ["C0"]}, {"value": 3})
    assert (found.status, found.remediation_hint) == ("warn", "did you mean `c0`?")


def test_no_narration_is_pending():
    assert judge(None, {"value": 3}).status == "pending"


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.floats(1e-30, 1e30), st.sampled_from(["{:.6g}", "{:.5E}", "{:,.40f}", "-{:.6g}"]))
def test_a_printed_number_is_read_back(value, form):
    (found,) = find_numbers(f"It is {form.format(value)}, they say.")
    assert found.value == pytest.approx(-value if form[0] == "-" else value, rel=1e-5)
