"""Medians with their errors, LaTeX, and a printed summary that large by-products do not flood."""

import numpy as np
import pytest
from scipy import stats

from metrowalk.results.digits import two_digits, with_error

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

Z = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)[np.random.default_rng(0).permutation(4000)].reshape(4, -1)


def rows(latex):
    return [line.removesuffix(r" \\").split(" & ") for line in latex.splitlines() if " & " in line][1:]


def test_medians_have_upper_and_lower_errors(make_result):
    table = make_result({"a": np.exp(Z)}).medians(0.9)
    lower, upper = stats.lognorm(1).interval(0.9)
    assert table.loc["a"].to_dict() == pytest.approx(
        {"median": 1, "plus": upper - 1, "minus": 1 - lower}, 2e-3
    )
    assert repr(table).split()[-3:] == ["1.00", "4.17", "0.81"]


def test_medians_as_latex(make_result):
    draws = {
        "mass": 12.3456 + 0.5 * Z,
        "tiny": 1e-12 * (5.4321 + 0.2 * Z),
        "huge": 1e30 * (2 + 0.02 * Z),
        "count": np.rint(7 + 2 * Z).astype(int),
        "phase": (0.1 + 0.3 * Z) % 6,
        "epoch": np.full_like(Z, 2459000.5),
        "lost": np.where(Z > 3, np.nan, Z),
    }
    table = make_result(draws, periods={"phase": (0, 6)}).medians()
    assert rows(table.to_latex(symbols={"mass": r"$M_\odot$"})) == [
        [r"$M_\odot$", "$12.35^{+0.50}_{-0.50}$"],
        ["tiny", r"$(5.43^{+0.20}_{-0.20}) \times 10^{-12}$"],
        ["huge", r"$(2.000^{+0.020}_{-0.020}) \times 10^{30}$"],
        ["count", "$7^{+2}_{-2}$"],
        ["phase", "$0.10^{+0.30}_{-0.30}$"],
        ["epoch", "$2459000.5$"],
        ["lost", r"$\mathrm{NaN}$"],
    ]
    with pytest.raises(ValueError, match="'Mass'"):
        table.to_latex(symbols={"Mass": "$M$"})


@pytest.mark.parametrize(
    ("name", "latex"),
    [
        ("log_g & 5%", r"log\_g \& 5\%"),
        (r"\input{a}$#", r"\textbackslash{}input\{a\}\$\#"),
        ("[Fe/H]<0", "{[}Fe/H]$<$0"),
        ("*a--b^~", r"{*}a{-}{-}b\textasciicircum{}\textasciitilde{}"),
        ("σ²Ω₀é", r"$\sigma$${}^{2}$$\Omega$${}_{0}$é"),
        ("a\n\nb", r"a\textbackslash{}n\textbackslash{}nb"),
    ],
)
def test_names_stay_text_in_latex(make_result, name, latex):
    table = make_result({name: Z}).summary()
    table["my_unit"] = name
    text = table.to_latex()
    [row] = rows(text)
    assert row[0] == row[-1] == latex
    assert r"ess\_bulk" in text
    assert r"my\_unit" in text


def test_a_fixed_entry_prints_in_full(make_result):
    result = make_result({"x": np.stack([Z, np.full_like(Z, 2459000.125)], axis=-1)})
    assert result.summary().formatted().loc["x[1]"].tolist() == [
        "2459000.125",
        "0",
        *["2459000.125"] * 2,
        *"-----",
    ]


def test_large_by_products_are_printed_only_by_name(make_result):
    wide = Z[:, :50, None] + np.arange(200)
    result = make_result({"b": wide[..., :12]}, derived={"fit": wide, "ratio": wide[..., :2]})
    table = result.summary()
    for shown in (repr(result), result._repr_html_(), repr(table), table._repr_html_()):
        assert "b[11]" in shown
        assert "ratio[1]" in shown
        assert "fit[" not in shown
        assert "(200 values)" in shown
    assert len(result.medians()) == 14
    assert table.loc["fit[199]", "mean"] == pytest.approx(wide[..., 199].mean())
    for shown in (repr(result.summary(names=["b", "fit"])), repr(table.iloc[12:212]), table.to_string()):
        assert "fit[199]" in shown


def test_errors_are_written_plainly_and_to_their_values_digits():
    assert [two_digits(error) for error in (112.0, 99.7, 0.0432, 3.6e-5)] == [
        "110",
        "100",
        "0.043",
        "3.6e-05",
    ]
    assert with_error(2.6712, 0.0064) == "2.671 ± 0.006"
    assert with_error(-1.4512, 0.0034) == "-1.451 ± 0.003"
