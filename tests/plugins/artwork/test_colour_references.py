import numpy as np
import pytest

import specflow as sf
from benchmarks.accuracy import chart_finding as charts
from specflow.colour import D50, read_reference, xyz_to_lab, xyz_weights

pytestmark = pytest.mark.filterwarnings("ignore::specflow.SpecflowWarning")

CORNERS = np.array([[10.0, 10], [130, 10], [130, 90], [10, 90]])
CGATS = "CGATS.17\n{}\nBEGIN_DATA_FORMAT\n{}\nEND_DATA_FORMAT\nBEGIN_DATA\n{}\nEND_DATA\n"


@pytest.fixture
def xyz(classic):
    return classic.values @ xyz_weights(classic.wavelengths)[0].T


def lines(names, values, separator):
    rows = zip(names, values.round(4).tolist(), strict=True)
    return "\n".join(separator.join([name, *map(str, row)]) for name, row in rows)


def lab_file(path, classic, xyz, keywords=""):
    rows = lines(classic.names, xyz_to_lab(xyz, D50.white), " ")
    path.write_text(CGATS.format(keywords, "SAMPLE_NAME Lab_L Lab_a Lab_b", rows), "utf-8")
    return path


def test_colours_are_read_as_people_save_them(classic, xyz, tmp_path):
    names, lab = classic.names, xyz_to_lab(xyz, D50.white)
    texts = {
        "maker.txt": CGATS.format(
            "", "SAMPLE_NAME Lab_L Lab_a Lab_b", lines(names, lab, "\t").replace(".", ",")
        ),
        "argyll.cie": CGATS.format("", "SAMPLE_ID XYZ_X XYZ_Y XYZ_Z", lines(names, 100 * xyz, " ")),
        "stars.csv": "Patch,L*,a*,b*\n" + lines(names, lab, ","),
        "german.csv": "Titel\n\nName;L;A;B\n" + lines(names, lab, ";").replace(".", ","),
        "meter.csv": "Name,L*(D50),a*(D50),b*(D50)\n" + lines(names, lab, ","),
        "both.csv": "name,R,G,B,L,a,b\n" + lines(names, np.hstack([255 * xyz, lab]), ","),
        "fractions.csv": "name,X,Y,Z\n" + lines(names, xyz, ","),
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
        found = read_reference(tmp_path / name)
        assert (found.names, found.viewing) == (names, D50), name
        np.testing.assert_allclose(found.values, xyz, atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("keywords", "viewing"),
    [
        ('ILLUMINATION_NAME "D65"\nOBSERVER_ANGLE "10"', ("D65", "10")),
        (
            'WEIGHTING_FUNCTION "ILLUMINANT, D65"\nWEIGHTING_FUNCTION "OBSERVER, 2 degree"',
            ("D65", "2"),
        ),
        ('MEASUREMENT_SOURCE "Illumination=D65 ObserverAngle=10°"', ("D65", "10")),
        ('MEASUREMENT_SOURCE "Illumination=A Filter=No"', ("D50", "2")),  # the instrument's lamp
    ],
)
def test_a_stated_light_is_kept(classic, xyz, tmp_path, keywords, viewing):
    found = read_reference(lab_file(tmp_path / "chart.txt", classic, xyz, keywords)).viewing
    assert (found.illuminant, found.observer) == viewing


@pytest.mark.parametrize(
    ("above", "headings", "cells", "viewing"),
    [
        ("", "L*,a*,b*,Illuminant,Observer", ",D65,10", ("D65", "10")),
        ("", "L*,a*,b*,Ill/Obs", ",A/10", ("A", "10")),
        ("", "L,A,B,Illuminant,Observer", ",D50,2", ("D50", "2")),
        ("", "L*,a*,b*,C*,Observer", ",9,2", ("D50", "2")),
        ("", "L*(10°/D65),a*(10°/D65),b*(10°/D65)", "", ("D65", "10")),
        ("# CIELAB D65/10°", "L*,a*,b*", "", ("D65", "10")),
        ("Illuminant: C\nObserver: 10 degrees", "L*,a*,b*", "", ("C", "10")),
        ("# With a 10 mm port on 2024-10-03, for the 2° observer", "L*,a*,b*", "", ("D50", "2")),
    ],
)
def test_a_table_states_its_light(tmp_path, above, headings, cells, viewing):
    rows = "".join(f"D1{row},{50 + row},1,2{cells}\n" for row in range(4))
    (tmp_path / "chart.csv").write_text(f"{above}\nName,{headings}\n{rows}", "utf-8")
    found = read_reference(tmp_path / "chart.csv").viewing
    assert (found.illuminant, found.observer) == viewing


def test_colours_calibrate_as_their_spectra_do(classic, camera, xyz, tmp_path):
    values = classic.values @ camera[:3].T
    image = sf.from_array(charts.with_chart(np.zeros((3, 100, 140)), values, (6, 4), CORNERS))
    file = lab_file(tmp_path / "chart.txt", classic, xyz)
    sf.write_table(tmp_path / "rgb.csv", list("rgb"), values.tolist())
    from_colours = sf.sample(image, chart="6x4", spectra=file)
    models = [
        sf.train("color-matrix", samples, terms="linear")
        for samples in (
            sf.sample(image, chart="6x4", spectra=classic),
            from_colours,
            sf.sample(tmp_path / "rgb.csv", spectra=file),
        )
    ]
    for model in models[1:]:
        np.testing.assert_allclose(model.predict(values), models[0].predict(values), atol=1e-3)
    with pytest.raises(sf.OptionError, match="only spectra tell others"):
        sf.train("color-matrix", from_colours, viewing_illuminant="A")
    daylight = sf.sample(image, chart="6x4", spectra=classic)
    with pytest.raises(sf.InputError, match="under D65, but the reference's are under D50"):
        sf.evaluate(sf.train("color-matrix", daylight, viewing_illuminant="D65"), from_colours)
    encoded = sf.from_array(image.read() ** (1 / 2.2))
    np.testing.assert_allclose(
        sf.fit_gamma(encoded, chart="6x4", spectra=file).options["gamma"], 2.2, atol=0.1
    )


def test_nominal_charts_have_names():
    old, new = read_reference("ColorChecker"), read_reference("colorchecker-2014")
    xyz = old.values @ xyz_weights(old.wavelengths)[0].T
    assert sf.delta_e_2000(*(xyz_to_lab(v, D50.white) for v in (xyz, new.values))).mean() < 1.5
    large = read_reference("colorchecker-sg-2014")
    assert (len(large), large.names[0]) == (140, "A1")


def test_a_displays_readings_are_no_reference(data):
    with pytest.raises(sf.InputError, match="holds no spectra"):
        read_reference(data / "charts/A70.ti3")
