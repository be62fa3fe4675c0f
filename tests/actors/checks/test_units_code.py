"""Static reading of code: each fault is found on its line, and its correct twin passes."""

import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from weatherproof.actors.checks.units.primitives import MAX_CODE
from weatherproof.conductor.checking import check_units

CONSTANTS = {
    "E0": (13.6, "eV"),
    "K0": (2e-18, "J"),
    "W0": (3e-11, "erg"),
    "hbar": (1.0545718e-34, "J*s"),
    "h": (6.62607e-34, "J s"),
    "k_B": (1.380649e-23, "J/K"),
    "m_e": (9.109e-31, "kg"),
    "e": (1.602177e-19, "C"),
    "c": (2.99792458e8, "m/s"),
    "G_cgs": (6.674e-8, "cm^3/(g*s^2)"),
    "M": (2e30, "kg"),
    "L": (1.0, "m"),
    "d": (0.25, "mm"),
    "lambda": (633, "nm"),
    "tau": (5, "fs"),
    "tilt": (30, "deg"),
    "bias": (0.7, "V"),
    "B0": (100, "gauss"),
    "mass_pi": (139.6, "MeV/c^2"),
    "gamma": (1.4, "1"),
}


def judged(*codes):
    constants = [{"name": n, "value": v, "unit": u} for n, (v, u) in CONSTANTS.items()]
    variables = [{"name": "x", "unit": "m"}, {"name": "t", "unit": "s"}]
    variables.append({"name": "U", "unit": "J"})
    physics = {"constants": constants, "governing_equations": [{"variables": variables}]}
    return check_units({"physics": physics, "primitives": [{"code": code} for code in codes]})


# `<wrong|right>` gives a faulty program and its twin. The fault is on the line marked `#!`, if any.
TWINS = [
    "y = <E0|E0 * 1.602e-19> + K0",
    "y = <E0|E0 * e> + K0",
    "y = E0 <+ K0|+ K0 / e>",
    "y = E0 <+ K0|+ K0 * 6.242e18>",
    "y = E0 </|*> 1.6e-19 + K0",
    "y = E0 * 1.602 * 10**-19 + <E0|K0>",
    "y = <W0|W0 * 1e-7> + K0",
    "y = <d|d / 1e3> + L",
    "y = lambda_ * <1e-6|1e-9> + L",
    "y = λ * 1e-9 + <λ|L>",
    "y = L + <tau|c * tau * 1e-15>",
    "y = x + 0.5 * c * t<**2|>",
    "ok = <E0|E0 * e> > K0",
    "y = max(<E0|E0 * e>, K0)",
    "y = np.where(x > 0, <d|L>, L)",
    "y = np.sin(<tilt|np.radians(tilt)>)",
    "y = math.cos(tilt< | * math.pi / 180>)",
    "y = np.exp(-x< | / L>)",
    "y = np.exp(-x / <d|L>)",
    "y = 2 ** <t|(x / L)>",
    "energy_J = <E0|E0 * e>",
    "energy_joules = <E0|E0 * e> * n",
    "E_SI = <E0|E0 * e> / n**2",
    "energy_J = m_e * c<|**2>",
    "wavelength_m = λ * <1e-6|1e-9>",
    "y = <E0|E0 * e> * n  # J",
    "y = <E0|E0 * e> * n  # energy in joules",
    "y = <E0|E0 * e> / L  # [N]",
    "y = <E0|E0 * e> * n  # SI units",
    "y = E0 </|*> e  # convert eV to J",
    "# the level, in joules\ny = <E0|E0 * e> / n**2 #!",
    "y: 'J' = <E0|E0 * e>",
    "y: Annotated[float, 'm'] = <d|d * 1e-3>",
    "E0 = 13.6  # <J|eV>",
    "E0 = <13.6|2.179e-18>\ny = E0 + K0 #!",
    "work = 4.5  # eV\ny = <work|work * e> + K0 #!",
    "omega = <E0|E0 * e> / hbar",
    "m = <E0|E0 * e> / c**2",
    "y = <E0|E0 * e> - 6.626e-34 * 3e8 / L",
    "def k():\n    return np.sqrt(2 * m_e * <E0|E0 * e>) / hbar #!",
    "def f(T):\n    return np.exp(-<E0|E0 * e> / (k_B * T)) #!",
    "def f(n, omega):\n    return <E0|E0 * e> * n + hbar * omega #!",
    "def f(r):\n    return G_cgs * <M|M * 1e3> / r**2 #!",
    "def f(mass_g):\n    return <mass_g|mass_g / 1000> * c**2 #!",
    "def f(x, t):\n    return x + <t|c * t> #!",
    "def f(gap=E0):\n    return <gap|gap * e> + K0 #!",
    "def f(gap_eV, heat_J):\n    return <gap_eV|gap_eV * e> + heat_J #!",
    "def f(n) -> 'J':\n    return -<E0|E0 * e> / n**2 #!",
    "def level_joules(n):\n    return -<E0|E0 * e> / n**2 #!",
    'def f(n):\n    """The energy in joules."""\n    return <E0|E0 * e> / n**2 #!',
    (
        'def f(a):\n    """Sum.\n\n    Args:\n        a: the gap [eV]\n    """\n'
        "    return <a|a * e> + K0 #!"
    ),
    (
        'def f():\n    """Gap.\n\n    Returns\n    -------\n    float\n      In J.\n    """\n'
        "    return <E0|E0 * e> #!"
    ),
    "def f(p):\n    return <p['E0']|p['E0'] * p['e']> + p.K0 #!",
    "def f(p):\n    return p.get('d', 1)< | * 1e-3> + p['L']['value'] #!",
    "def f(energy_J):\n    return energy_J\nf(<E0|E0 * e>) #!",
    "def twice(a):\n    return 2 * a\ny = twice(<E0|K0>) + K0 #!",
    "total = 0\nfor i in range(3):\n    total += K0\n    total += <E0|K0> #!",
    "a = np.zeros(4)\nfor i in range(4):\n    a[i] = <E0|K0>\ny = a.sum() + K0 #!",
    "from scipy.constants import k, eV\ndef f(T):\n    return <E0|E0 * eV> - k * T #!",
    "import scipy.constants as sc\ny = <E0|E0 * sc.e> + sc.m_e * sc.c**2 #!",
    "EV = 1.602e-19  # J\ny = <E0|E0 * EV> + K0 #!",
    "NM_TO_M = <1e-6|1e-9>\ny = λ * NM_TO_M + L #!",
    (
        "class A:\n    def __init__(self):\n        self.E0 = <E0|E0 * e>\n"
        "    def f(self):\n        return self.E0 + K0 #!"
    ),
    "y = [<a|a * e> + K0 for a in np.linspace(0, E0)]",
    "def f(n):  # SI units\n    return <E0|E0 * e> * n #!",
    "def f(n):\n    # Everything is in SI.\n    return <d|d / 1000> / 2 #!",
    "def f(n):\n    U = -<E0|E0 * e> / n**2\n    return U #!",
    "v = np.sqrt(2 * <E0|E0 * e> / m_e)\nprint(f'{v:.3g}') #!",
    "y = <E0|E0 * e> * n  # treated as joules",
    "f = lambda T: <E0|E0 * e> / (k_B * T)",
    "B_T = <B0|B0 * 1e-4>; y = B_T + hbar / (e * L**2)",
]
RIGHT = [
    "y = convert(E0) + K0",
    "y = E0 * factor + K0",
    "def f(q):\n    return E0 * q / hbar",
    "def f(kT):\n    return np.exp(-E0 / kT) * m_e",
    "y = E0 / hbar * e",
    "def raw():\n    return E0 / hbar\nomega = raw() * e",
    "y = 1240 / λ + E0",
    "y = E0 * (m_e / M)",
    "y = x + 1e-12",
    "y = x + 9.81 * t**2 / 2",
    "dt = 1e-3\ny = x + c * dt",
    "def sinc(x):\n    return np.sin(x) / x",
    "def rk4(f, x, t, h):\n    return x + h * f(x, t + h / 2)",
    "h = 0.01\ny = t + h",
    "for c in colours:\n    y = c + L",
    "E0 = E0 * e\ny = E0 + K0",
    "def f(E_eV):\n    E_eV *= e\n    return E_eV + K0",
    "def f(E_eV, unit):\n    a = E_eV\n    if unit == 'J':\n        a = a * e\n    return a + K0",
    "y = E0 * e  # E0 is in eV",
    "y = E0 * e  # from eV",
    "y = x / L  # s : the fraction",
    "y = np.zeros(3) + L  # (N, 3)",
    "y = 500e-9  # nm\nz = y + L",
    "scale = 1e-9  # nm to m\ny = λ * scale + L",
    "nm = 1e-9  # m\ny = λ * nm + L",
    "kB_eV = 8.617e-5\ndef f(T):\n    return np.exp(-E0 / (kB_eV * T))",
    "hbar_eV = hbar / e\ny = E0 / hbar_eV",
    "x_cm = (m_e * x + M * L) / (m_e + M)",
    "tau_s = 2 * tau",
    "def f(v_ms):\n    return x + v_ms * t",
    "y = np.exp(bias / E0)",
    "y = e * bias + K0",
    "m_kg = mass_pi * 1e6 * e / c**2",
    "y = np.sqrt(mass_pi**2 + (E0 / 1e6)**2)",
    "y = np.exp(-(tilt / 5)**2)",
    "y = np.degrees(np.arcsin(x / L)) + tilt",
    "y = np.log10(x) + L**gamma / x**gamma",
    "state = np.array([x, c])\ny = state[0] + L\nz = state[1] + c",
    "def f():\n    return 3, x\nn, y = f()\nz = n + t",
    "p = {'E0': E0 * e}\ndef f():\n    return p['E0'] + K0",
    "def energy_from_nm(a):\n    return h * c / (a * 1e-9)",
    'def f(a):\n    """The energy for a gap in eV."""\n    return E0 * e',
    "def f(n):\n    return f(n - 1) * L if n else 1",
    "def f():\n    E0 = K0\n    def g():\n        return E0 + K0\n    return g",
    "y = np.e**(-x / L) + np.exp(1j * 2 * np.pi * x / (λ * 1e-9))",
    "def f(y):\n    b = np.pi * (d * 1e-3) * y / (λ * 1e-9 * L)\n    return np.cos(b)**2",
    "def f(t, x):\n    return [x[1], c - x[1]]",
    "def f(t, x):\n    a, b = x\n    return b + c",
    "def f(n):\n    U = -E0 / n**2\n    return U * e",
    "def f():  # SI units, except for energies\n    return E0",
    "y = f'{x:.2f}' + '%d' % 3",
]


def chosen(template, which):
    head, *rest = template.replace(" > ", " \0 ").replace("->", "-\0").split("<")
    for part in rest:
        options, tail = part.split(">", 1)
        head += options.split("|")[which] + tail
    return head.replace("\0", ">").replace(" #!", "")


@pytest.mark.parametrize("template", TWINS)
def test_a_fault_is_found_and_its_twin_passes(template):
    line = template.partition("#!")[0].count("\n") + 1
    wrong = judged(chosen(template, 0))
    assert [(issue["path"], issue["severity"]) for issue in wrong["issues"]] == [
        (f"primitives[0].code:{line}", "error")
    ]
    assert wrong["status"] == "fail" and wrong["remediation_hint"]
    assert judged(chosen(template, 1))["issues"] == []


@pytest.mark.parametrize("code", RIGHT)
def test_what_is_right_or_cannot_be_known_is_no_alarm(code):
    assert judged(code)["issues"] == []


def test_primitives_share_their_functions():
    (issue,) = judged("def gap():\n    return E0", "\ny = gap() + K0")["issues"]
    assert issue["path"] == "primitives[1].code:2"
    assert "`E0` is in eV" in issue["message"] and "1.602176634e-19" in issue["hint"]


@pytest.mark.parametrize(("factor", "status"), [(1.59e-19, "pass"), (1.58e-19, "fail")])
def test_a_conversion_may_be_rounded_by_one_percent(factor, status):
    assert judged(f"y = E0 * {factor} + K0")["status"] == status


def test_indented_code_with_windows_line_ends_is_read():
    code = textwrap.indent("a = E0\nb = a + K0\n", "    ").replace("\n", "\r\n")
    assert [issue["path"] for issue in judged(code)["issues"]] == ["primitives[0].code:2"]


def test_code_that_is_not_python_is_said_to_be_unchecked():
    result = judged("a = 1\nreal :: b")
    assert (result["status"], result["issues"][0]["path"]) == ("warn", "primitives[0].code:2")


def test_python_that_no_spec_could_hold_is_read():
    assert judged("flags = 5 ^ 1\nlabel = f'{x}'")["status"] == "pass"


def test_code_is_never_run(tmp_path):
    mark = tmp_path / "mark"
    assert judged(f"import os\nopen({str(mark)!r}, 'w')\nos.mkdir({str(mark)!r})")["issues"] == []
    assert not mark.exists()


@pytest.mark.parametrize(
    "code",
    ["y = 9**9**9", "(" * 500 + "1" + ")" * 500, "-" * 5000 + "1", "1+" * 5000 + "1"],
    ids=["power", "brackets", "signs", "terms"],
)
def test_runaway_code_is_refused(code):
    result = judged(code)
    assert result["status"] == "fail" and "refused" in result["message"]


def test_both_sides_of_the_limit_on_length():
    assert [judged("#" * n)["status"] for n in (MAX_CODE, MAX_CODE + 1)] == ["pass", "fail"]


def test_code_that_takes_too_long_to_read_is_refused():
    names = "=".join(f"a{n}" for n in range(4000))
    assert "steps" in judged(f"{names}=1\n" + "if a0: pass\n" * 1000)["message"]


def test_calls_that_double_at_each_level_end():
    levels = [f"def f{n}(a):\n    return f{n + 1}(a) + f{n + 1}(a)" for n in range(40)]
    assert len(judged("\n".join([*levels, "y = E0 + K0"]))["issues"]) == 1


ATOMS = "E0 K0 e x d a 0 2 1e300 1e-300 1.6e-19 np.pi p['L'] [] 1j None"
FORMS = "({}+{}) ({}*{}) ({}/{}) ({}**{}) np.exp({}-{}) [{},{}] max({},{}) ({}<{}) ({})[{}]"
atoms, forms = st.sampled_from(ATOMS.split()), st.sampled_from(FORMS.split())
expressions = st.recursive(
    atoms, lambda inner: st.builds(str.format, forms, inner, inner), max_leaves=8
)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(expressions)
def test_any_expression_is_judged_and_agrees_with_itself(text):
    alone = judged(f"y = {text}\nz = y")
    assert alone["status"] in ("pass", "fail")
    assert judged(f"y = {text}\nz = y + y")["status"] == alone["status"]
