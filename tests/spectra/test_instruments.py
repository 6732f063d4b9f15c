"""Field spectrometers' files, one or many. They are simulated."""

import struct
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openpyxl
import pytest

import specflow as sf
from specflow.spectra import RawSpectra, SpectraReader

pytestmark = [pytest.mark.usefixtures("cli"), pytest.mark.filterwarnings("ignore:.*left out")]

NM = np.arange(350.0, 1350)
LEAF = (0.3 + 0.2 * np.sin(NM / 100)).round(4)
WHITE = 20000 + 10 * NM


def save(name, head, *columns):
    rows = "".join("\t".join(map(str, row)) + "\r\n" for row in zip(NM, *columns, strict=True))
    Path(name).write_bytes(head + rows.encode())
    return name


def save_asd(name, *, has_white=True):
    header = bytearray(b"as7".ljust(484, b"\0"))
    struct.pack_into("<ffB", header, 191, NM[0], 1, 2)
    struct.pack_into("<H", header, 204, len(NM))
    reference = struct.pack("<hddH4s", -has_white, 0, 0, 4, b"note")
    Path(name).write_bytes(header + (LEAF * WHITE).tobytes() + reference + WHITE.tobytes())
    return name


@pytest.mark.parametrize("name", ["leaf.asd", "leaf.003"])
def test_asd_counts_are_divided_by_the_white(cli, name):
    spectra = sf.read_spectra(save_asd(name))
    np.testing.assert_allclose([spectra.wavelengths, spectra.values[0]], [NM, LEAF])
    np.testing.assert_allclose(sf.sample(name).values, [LEAF])
    assert "spectra" in cli("info", name).out


def test_asd_without_a_white_or_cut_short():
    with pytest.raises(sf.InputError, match="without a white reference"):
        sf.read_spectra(save_asd("a.asd", has_white=False), scale=1)
    np.testing.assert_allclose(sf.read_spectra("a.asd", reflectance=False).values, [LEAF * WHITE])
    Path("b.asd").write_bytes(Path(save_asd("b.asd")).read_bytes()[:-100])
    with pytest.raises(sf.InputError, match="cut short"):
        sf.read_spectra("b.asd")


def test_svc_reflectance_need_not_be_the_ratio_of_its_radiances():
    save("a.sig", b"/*** Spectra Vista SIG Data ***/\ndata=\n", WHITE, WHITE / 9, 100 * LEAF)
    np.testing.assert_allclose(sf.read_spectra("a.sig").values, [LEAF])


def test_ocean_optics_counts_are_not_reflectance():
    head = b"Reference Spectrum Present: %s\n>>>>>Begin Processed Spectral Data<<<<<\n"
    np.testing.assert_allclose(
        sf.read_spectra(save("a.txt", head % b"Yes", 100 * LEAF)).values, [LEAF]
    )
    with pytest.raises(sf.InputError, match="holds no reflectance"):
        sf.read_spectra(save("a.txt", head % b"No", 100 * LEAF), scale=100)


def test_stray_bytes_above_the_numbers_cost_nothing():
    head = b"Espectr\xf3metro: 12\0\0\n\nWavelength\ta\n"
    np.testing.assert_allclose(sf.read_spectra(save("a.txt", head, LEAF)).values, [LEAF])
    Path("b.csv").write_bytes(b"name,400,500\ngr\xfcn,0.1,0.2\ngr\xe4n,0.1,0.2\n")
    with pytest.raises(sf.InputError, match="UTF-8"):
        sf.read_spectra("b.csv")


def test_noise_is_data_but_a_narrow_peak_in_percent_is_in_doubt():
    noisy, peak = LEAF.copy(), LEAF.copy()
    noisy[-60::4], peak[500:506] = 23.5, 23.5
    assert sf.read_spectra(save("a.txt", b"nm\ta\n", noisy)).values.tolist() == [noisy.tolist()]
    with pytest.raises(sf.InputError, match="not clearly fractions"):
        sf.read_spectra(save("a.txt", b"nm\ta\n", peak))


def test_many_files_are_one_table():
    for number in (10, 2):
        save(f"leaf{number}.sed", b"Data:\nWvl\tReflect. %\n", LEAF * number)
    for given in ("*.sed", ["leaf2.sed", Path("leaf10.sed")]):
        spectra = sf.read_spectra(given)
        assert spectra.names == ("leaf2", "leaf10")
        np.testing.assert_allclose(spectra.values, [LEAF / 50, LEAF / 10])
    sf.write_spectra("other.csv", spectra.at(NM[::2]))
    with pytest.raises(sf.InputError, match="other wavelengths"):
        sf.read_spectra(["leaf2.sed", "other.csv"])


def test_a_workbook(cli):
    book = openpyxl.Workbook()
    for row in [["Plot 3"], [], ["Wavelength", "oak"], *zip(NM[:9], LEAF, strict=False)]:
        book.active.append(row)
    book.save("a.xlsx")
    np.testing.assert_allclose(sf.read_spectra("a.xlsx").values, [LEAF[:9]])
    assert "oak" in cli("info a.xlsx").out


def test_a_plugin_adds_a_format():
    class Bytes(SpectraReader):
        name = "bytes"

        def accepts(self, path):
            return path.suffix == ".bytes"

        def read(self, path, *, reflectance):
            return RawSpectra(NM[:2], np.fromfile(path, np.uint8)[None], scale=200)

    Path("a.bytes").write_bytes(bytes([50, 100]))
    with sf.installed.using(
        SimpleNamespace(specflow_spectra_readers=sf.hookimpl(lambda: [Bytes()]))
    ):
        assert sf.read_spectra("a.bytes").values.tolist() == [[0.25, 0.5]]


def test_grouped_thousands_are_not_taken_for_wavelengths():
    Path("a.txt").write_text("Wavelength;a\n998;0.25\n999;0.25\n1.000;0.25\n1.001;0.25\n")
    with pytest.raises(sf.InputError, match="without thousands separators"):
        sf.read_spectra("a.txt")


def test_a_real_asd_file_equals_its_makers_export(data):
    binary = sf.read_spectra(data / "field-spectra" / "asd.asd")
    exported = np.loadtxt(data / "field-spectra" / "asd_export.txt", delimiter=";", skiprows=1)
    np.testing.assert_allclose([binary.wavelengths, binary.values[0]], exported.T)


def test_cells_formatted_as_percent_are_not_divided_again():
    book = openpyxl.Workbook()
    for row in [["nm", "oak (%)"], *zip(NM[:9], LEAF, strict=False)]:
        book.active.append(row)
    for cell in book.active["B"]:
        cell.number_format = "0.0%"
    book.save("a.xlsx")
    with pytest.warns(sf.SpecflowWarning, match="formatted as percent"):
        shown, dark = sf.read_spectra("a.xlsx"), sf.read_spectra("a.xlsx", scale=100)
    np.testing.assert_allclose([shown.values, dark.values * 100], [[LEAF[:9]]] * 2)


@pytest.mark.parametrize(
    "head",
    [
        b"X Units: Wavelength (nanometers)\nY Units:Reflectance (percent)\n\n",
        b"Reference Spectrum Present: Yes\n>>>>>Begin Spectral Data<<<<<\n",
    ],
)
def test_a_lone_spectrum_without_a_name_has_its_files(head):
    assert sf.read_spectra(save("oak.txt", head, LEAF * 100)).names == ("oak",)


def test_a_missing_workbook_is_called_missing(cli):
    assert "does not exist" in cli("train svm a.xlsx --field species -o a.npz", status=2).err
