import json
import random
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from spectral.io import envi

import specflow as sf
from specflow.spectra.reading import is_spectra_file

NM = np.arange(400, 460, 10)
VALUES = np.array([[0.11, 0.32, 0.23, 0.54, 0.45, 0.06], [0.9, 0.8, 0.85, 0.7, 0.75, 0.6]])
NAMES = ("A1", "B1")


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def in_rows(headings, values=VALUES, corner="name", separator=","):
    rows = [[name, *row] for name, row in zip(NAMES, values, strict=True)]
    return lines([[corner, *headings], *rows], separator)


def in_columns(heading, axis=NM, values=VALUES):
    return lines([[heading, *NAMES], *zip(axis, *values, strict=True)])


def cxf(prologue=""):
    objects = "".join(
        f'<Object Name="{name}"><ColorValues><ReflectanceSpectrum ColorSpecification="s">'
        f"{' '.join(map(str, row))}</ReflectanceSpectrum></ColorValues></Object>\n"
        for name, row in zip(NAMES, VALUES, strict=True)
    )
    return (
        f'<?xml version="1.0"?>{prologue}<CxF xmlns="urn:cxf"><Resources><ObjectCollection>\n'
        f'{objects}</ObjectCollection><ColorSpecificationCollection><ColorSpecification Id="s">'
        '<MeasurementSpec><WavelengthRange StartWL="400" Increment="10"/></MeasurementSpec>'
        "</ColorSpecification></ColorSpecificationCollection></Resources></CxF>"
    )


def cgats(fields, rows):
    return (
        f"CGATS.17\nNUMBER_OF_SETS 2 # two\nBEGIN_DATA_FORMAT\n{' '.join(fields)}\n"
        f"END_DATA_FORMAT\nBEGIN_DATA\n{lines(rows, ' ')}END_DATA\n"
    )


PERCENT = (VALUES * 100).round(6)
FILES = {
    "rows": in_rows(NM),
    "rows with units": in_rows([f"{nm} nm" for nm in NM], PERCENT, "Pigment"),
    "rows from R": in_rows([f"X{nm}" for nm in NM], corner=""),
    "rows in micrometres": in_rows(NM / 1000, corner="paint"),
    "rows with signs": in_rows(NM, [[f"{v:g}%" for v in row] for row in PERCENT]),
    "rows, European": in_rows(NM, PERCENT, separator=";").replace(".", ","),
    "columns": in_columns("Wavelength (nm)"),
    "columns, unnamed": in_columns(""),
    "columns in micrometres": in_columns("λ [µm]", NM / 1000, PERCENT),
    "columns, falling": in_columns("nm", NM[::-1], VALUES[:, ::-1]),
    "wavenumbers": in_columns("wavenumber", 1e7 / NM),
    "cxf": cxf(),
    "cgats": cgats(
        ["SAMPLE_ID", "SAMPLE_NAME", *(f"SPEC_{nm}" for nm in NM)],
        [[2, '"B1"', *PERCENT[1]], [1, "A1", *PERCENT[0]]],
    ),
    "cgats, wrapped": cgats(
        ["SAMPLE_NAME", *(f"SPEC_{nm}" for nm in NM)],
        [["A1", *PERCENT[0, :4]], PERCENT[0, 4:], ["B1"], PERCENT[1]],
    ),
    "cgats pairs": cgats(
        ["SAMPLE_NAME", *["SPECTRAL_NM", "SPECTRAL_PCT"] * len(NM)],
        [[n, *np.column_stack([NM, row]).flat] for n, row in zip(NAMES, PERCENT, strict=True)],
    ),
    "json": json.dumps(
        {
            "spectral_data": {
                "index": {"main": NAMES},
                "data": {"main": dict(zip(NM.tolist(), VALUES.T.tolist(), strict=True))},
            }
        }
    ),
}


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "s.txt").write_text(text, encoding="utf-8")
        return sf.read_spectra(tmp_path / "s.txt", **options)

    return read


def assert_right(table, names=NAMES):
    assert table.names == names
    np.testing.assert_allclose(table.wavelengths, NM)
    np.testing.assert_allclose(table.values, VALUES)


@pytest.mark.parametrize("text", FILES.values(), ids=FILES)
def test_every_layout_gives_the_same_spectra(read, text):
    assert_right(read(text))


@pytest.mark.parametrize("turn", [np.asarray, np.transpose])
def test_tables_without_headers(read, turn):
    assert_right(read(lines(turn(np.vstack([NM, VALUES])), " ")), None)
    assert_right(read(lines(turn(VALUES)), wavelengths="400:450:10"), None)
    with pytest.raises(sf.InputError, match=r"states no wavelengths.*spectra_wavelengths"):
        read(lines(turn(VALUES)))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (in_rows(NM, VALUES * 4), {}, "not clearly fractions or percent.*spectra_scale"),
        (in_rows(NM, 1.2 + VALUES / 10), {}, "not clearly fractions or percent"),
        (in_rows(NM, VALUES * 10000), {}, "not clearly fractions or percent"),
        (in_rows(NM).replace("0.32", "-9999"), {}, "'A1' is far below zero at 410 nm"),
        (in_rows(NM).replace("0.32", ""), {}, "'A1' has no value at 410 nm"),
        (in_rows(NM), {"wavelengths": "500:550:10"}, "states its own wavelengths"),
        (lines(np.eye(3)[::-1] / 2), {"wavelengths": "400,410,420"}, "a row or a column"),
        ("name,nm,value\na,400,.1\na,410,.2\nb,400,.3\nb,410,.4", {}, "repeats wavelengths"),
        (FILES["cgats"].replace("END_DATA\n", ""), {}, "cut short"),
        (FILES["cgats"].replace(" 80.0", ""), {}, "line 7: there are 15 values for 8 fields"),
        (FILES["cgats"].replace("SETS 2", "SETS 3"), {}, "NUMBER_OF_SETS is 3"),
        (cxf('<!DOCTYPE CxF [<!ENTITY a "b">]>'), {}, "has a DOCTYPE"),
        (cxf('<!DOCTYPE CxF SYSTEM "beside.dtd">'), {}, "has a DOCTYPE"),
        (cxf()[:-9], {}, "damaged XML"),
        ('{"a":' * 100_000, {}, "not in the layout"),
    ],
    ids=range(15),
)
def test_unclear_spectra_are_refused(read, text, options, message):
    with pytest.raises(sf.InputError, match=message):
        read(text, **options)


def down(*columns, separator="\t"):
    return lines(zip(NM, *columns, strict=True), separator)


WHITE = np.linspace(4000, 5000, len(NM))
READINGS = (WHITE, (WHITE * VALUES[0]).round(1), PERCENT[0])


@pytest.mark.parametrize("scale", [None, 100])
@pytest.mark.parametrize(
    "text",
    [
        "Data:\nWvl\tNorm. DN (Ref.)\tNorm. DN (Target)\tReflect. %\n" + down(*READINGS),
        "name= a.sig\nmemory slot= 0, 0\ndata=\n" + down(*READINGS, separator="  "),
        "Wave;Dark;Ref;R\n[nm];[counts];[counts];[%]\n"
        + down(WHITE / 9, WHITE, PERCENT[0], separator=";"),
    ],
    ids=["headed", "bare", "units"],
)
def test_an_instruments_readings_are_not_taken_for_reflectance(read, text, scale):
    with pytest.warns(sf.SpecflowWarning, match="as not reflectance"):
        np.testing.assert_allclose(read(text, scale=scale).values, VALUES[:1])
    assert len(read(text, reflectance=False)) == 3


def test_readings_are_not_sampled_as_reflectance(tmp_path):
    (tmp_path / "leaf.sed").write_text("Wvl\tDN (Ref.)\tDN (Target)\tR %\n" + down(*READINGS))
    with pytest.warns(sf.SpecflowWarning, match="as not reflectance"):
        np.testing.assert_allclose(sf.sample(tmp_path / "leaf.sed").values, VALUES[:1])


def test_cells_with_percent_signs_are_scaled_once(tmp_path):
    (tmp_path / "s.csv").write_text(FILES["rows with signs"])
    np.testing.assert_allclose(sf.sample(tmp_path / "s.csv", spectra_scale=100).values, VALUES)


def test_readings_alone_are_refused_until_divided(read):
    with pytest.raises(sf.InputError, match=r"holds no reflectance.*divide the target"):
        read("Wvl\tDN (Ref.)\tDN (Target)\n" + down(*READINGS[:2]), scale=100)
    divided = read("Wvl\tleaf\n" + down(READINGS[1] / WHITE))
    np.testing.assert_allclose(divided.values, VALUES[:1])


def test_a_white_and_two_like_samples_are_three_spectra(read):
    assert len(read(down(np.full(len(NM), 99.5), PERCENT[0], PERCENT[0]))) == 3


def test_units_above_the_columns_are_obeyed(read):
    titles = "Name: water\nX Units: Wavelength (micrometers)\nY Units:Reflectance (percent)\n\n"
    water = read(titles + lines([[2.5, 0.5], [0.8, 0.7], [0.401, 0.9], [0.4, 0.8]], "\t"))
    assert water.wavelengths.tolist() == [400, 401, 800, 2500]
    assert water.values.tolist() == [[0.008, 0.009, 0.007, 0.005]]


def test_noise_below_zero_is_kept_and_marks_of_gaps_are_not(read):
    with pytest.warns(sf.SpecflowWarning, match="noisy"):
        assert read(in_rows(NM).replace("0.32", "-1.3")).values.min() == -1.3
    for marker in ("-1", "-999.9", "-1.23e34"):
        with pytest.raises(sf.InputError, match="far below zero at 410 nm"):
            read(in_rows(NM).replace("0.32", marker))


@pytest.mark.filterwarnings("ignore::specflow.SpecflowWarning")
@pytest.mark.parametrize(
    ("name", "scale", "nm", "value"),
    [
        ("asd_export.txt", None, 350, 0.98379368955811),
        ("asd_soil.tsv", None, 2500, 0.255905000597592),
        ("avantes.ttt", None, 300, 0.031487),
        ("ecostress.txt", None, 400, 0.007832),
        ("ocean_optics.txt", None, 888.2, 0.31818),
        ("ocean_optics_commas.txt", None, 884.34, 0.25222),
        ("psr.sed", None, 350, 0.038833),
        ("svc.sig", None, 338.2, 0.0856),
        ("svc_german.sig", None, 338.5, 0.0625),
    ],
)
def test_real_field_spectra(data, name, scale, nm, value):
    spectra = sf.read_spectra(data / "field-spectra" / name, scale=scale)
    assert spectra.at([nm]).values.tolist() == [[pytest.approx(value)]]


def test_a_real_field_file_without_reflectance(data):
    with pytest.raises(sf.InputError, match="reading"):
        sf.read_spectra(data / "field-spectra" / "psr_counts.sed", scale=100)


def test_the_scale_can_be_stated(read):
    assert_right(read(in_rows(NM, VALUES * 4), scale=4))
    assert_right(read(FILES["rows with signs"], scale="percent"))
    assert read(in_rows(NM), scale="percent").values.max() == 0.009
    assert read(in_rows([f"{nm}nm (%)" for nm in NM])).values.max() == 0.009
    assert read(in_rows(NM, PERCENT), reflectance=False).values.max() == 90


def test_an_envi_library_from_spectral_python(tmp_path):
    header = {"wavelength": list(NM / 1000), "wavelength units": "um", "spectra names": NAMES}
    envi.SpectralLibrary(VALUES, header).save(str(tmp_path / "lib"))
    for name in ("lib.sli", "lib.hdr"):
        assert is_spectra_file(tmp_path / name)
        assert_right(sf.read_spectra(tmp_path / name))
    (tmp_path / "lib.sli").write_bytes(b"1234")
    with pytest.raises(sf.InputError, match="truncated"):
        sf.read_spectra(tmp_path / "lib.hdr")


@given(
    names=st.lists(st.sampled_from(["=A1", "1", "400", "a, b", "é", "#2"]), min_size=1, max_size=4),
    count=st.integers(1, 8),
)
def test_written_spectra_read_back(tmp_path, names, count):
    values = np.random.default_rng(count).random((len(names), count))
    spectra = sf.SpectralTable(400 + 2.5 * np.arange(count), values, names)
    sf.write_spectra(tmp_path / "s.csv", spectra, overwrite=True)
    again = sf.read_spectra(tmp_path / "s.csv")
    assert again.names == spectra.names
    assert np.array_equal(again.values, values)
    assert np.array_equal(again.wavelengths, spectra.wavelengths)


def damaged(text, chance):
    pieces = [*"\n\t ,;\"'#<>{}[]-.%0", "", "", "1e999", "nan", "END_DATA", "\n\n", "9" * 30]
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(len(text) + 1)
        text = text[:at] + chance.choice(pieces) + text[at + chance.choice([0, 1, 3, 30]) :]
    return text


@pytest.mark.parametrize("name", FILES)
def test_damaged_files_give_spectra_or_our_error(read, name):
    chance, refused = random.Random(name), 0
    for _ in range(100):
        try:
            with warnings.catch_warnings(action="ignore", category=sf.SpecflowWarning):
                table = read(damaged(FILES[name], chance))
        except sf.InputError:
            refused += 1
        else:
            assert np.isfinite(table.values).all()
            assert (table.wavelengths > 0).all()
    assert refused > 10


@pytest.mark.parametrize(
    ("name", "shape", "span", "second", "first_value"),
    [
        ("APT_Reflectance_Data.csv", (24, 36), (380, 730), "A:2", 0.1214),
        ("CCSG_Reflectance_Data.csv", (140, 36), (380, 730), "A:2", 0.1101),
        ("CC_Classic_Reflectance_Data.csv", (24, 36), (380, 730), "A:2", 0.0496),
        (
            "SpectralReflectance_Classic24_SP64.csv",
            (48, 31),
            (400, 700),
            "munsell2.5R3-EXC",
            0.0643,
        ),
        ("CC_Avg30_spectrum_CGATS.txt", (24, 36), (380, 730), "light skin", 0.05475),
        ("cc24_ref.cie", (24, 71), (380, 730), "A02", 0.05475),
        ("ccsg_ref.cie", (140, 36), (380, 730), "A02", 0.1291),
        ("sample.cxf", (144, 31), (380, 680), "2", 0.0179408),
    ],
)
def test_real_charts(data, name, shape, span, second, first_value):
    table = sf.read_spectra(data / "charts" / name)
    assert (table.values.shape, tuple(table.wavelengths[[0, -1]])) == (shape, span)
    assert (table.names[1], table.values[0, 0]) == (second, pytest.approx(first_value))


def test_two_files_of_one_chart_agree(data):
    argyll, babel = (
        sf.read_spectra(data / "charts" / name)
        for name in ("cc24_ref.cie", "CC_Avg30_spectrum_CGATS.txt")
    )
    np.testing.assert_allclose(argyll.at(babel.wavelengths).values, babel.values, atol=1e-5)


def test_a_real_file_without_spectra_is_refused(data):
    with pytest.raises(sf.InputError, match="holds no spectra, only SAMPLE_ID RGB_R"):
        sf.read_spectra(data / "charts/A70.ti3")


def test_real_sensor_curves(data):
    for file in [*data.glob("sensors/*.csv"), *data.glob("sensors/rawtoaces/*.json")]:
        curves = sf.read_spectra(file, reflectance=False)
        blue, green, red = (
            curves.values[[n.lower() for n in curves.names].index(c)] for c in "bgr"
        )
        assert blue.argmax() < green.argmax() < red.argmax()
        assert 350 < curves.wavelengths[0] <= 400
