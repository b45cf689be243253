"""Writing a commented run file from the tables that a user has."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from allskyz.catalog.inspection import STANDARD, Inspection, inspect_input
from allskyz.catalog.locations import PathLike
from allskyz.catalog.surveys import load_description
from allskyz.errors import AllskyzError

log = logging.getLogger(__name__)

# Sharp and deep surveys make the best primary ones.
_PRIMARY_ORDER = ("legacy", "des", STANDARD, "ps1", "sdss", "skymapper", "vhs", "catwise", "allwise")
_HEADINGS = {
    "sources": ("[sources]", "The radio or X-ray sources."),
    "photometry": ("[[photometry]]", "The first is matched to the sources, the others to its objects."),
    "spectra": (
        "[[spectra]]",
        'The training sample. Or leave it out and put model = "earlier_run/model" at the top.',
    ),
}
_USUAL_NAMES = {
    "id": ("id", "objid", "object_id", "source_id", "source_name", "name", "designation"),
    "ra": ("ra", "raj2000", "ra_deg", "ra_icrs", "alpha", "alpha_j2000"),
    "dec": ("dec", "dej2000", "decj2000", "dec_deg", "de_icrs", "delta", "delta_j2000"),
    "z_spec": ("z_spec", "zspec", "specz", "spec_z", "redshift", "best_z", "z_best", "z"),
}
_ENDING = """
# [train]
# method = "blend"  # or network, forest, templates, knn, mlpqna

# [cluster]  # for allskyz submit
# kind = "slurm"
# jobs = 4
# cores = 16
# memory = "32GB"
# walltime = "02:00:00"
"""


class _Entry(NamedTuple):
    role: str
    survey: str | None
    paths: list[str]
    inspection: Inspection


def write_run_file(files: Mapping[str | None, Sequence[PathLike]], out: Path, overwrite: bool) -> Path:
    """`files` are keyed by their role, or by None where the columns are to tell it."""
    entries: list[_Entry] = []
    for role, paths in files.items():
        for path in paths:
            entry = _entry(role, path, out)
            twin = next((other for other in entries if _are_one_table(entry, other)), None)
            twin.paths.extend(entry.paths) if twin else entries.append(entry)
    if not entries:
        raise AllskyzError("give at least one file")
    sources = [entry.paths[0] for entry in entries if entry.role == "sources"]
    if len(sources) > 1:
        raise AllskyzError(
            f"a run has one table of sources, but {sources[0]} and {sources[1]} could both be it; "
            "say which is what with --sources, --photometry and --spectra"
        )
    entries.sort(
        key=lambda entry: (*_PRIMARY_ORDER, entry.survey).index(entry.survey) if entry.role == "photometry" else 0
    )
    text = (
        _opening(entries)
        + "".join(_section(role, [e for e in entries if e.role == role]) for role in _HEADINGS)
        + _ENDING
    )
    if out.exists() and out.read_bytes() != text.encode() and not overwrite:
        raise AllskyzError(f"{out}: exists; choose another output, or replace it with --overwrite")
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(text.encode())
    todo = text.count("# TO DO")
    log.info(f"{out}: " + (f"mend the {todo} lines marked TO DO, then run it" if todo else "ready to run"))
    return out


def _entry(role: str | None, path: PathLike, out: Path) -> _Entry:
    inspection = inspect_input(path, None)
    survey = inspection.survey
    if role is None and survey not in (None, STANDARD):
        role = load_description(survey).role
    if role is None:
        has_redshift = "z_spec" in _guesses(inspection) and "pos_err" not in inspection.origins
        has_bands = inspection.bands or len(_magnitudes(inspection)) > 1
        role = "photometry" if has_bands else "spectra" if has_redshift else "sources"
    place = str(path) if "://" in str(path) else os.path.relpath(Path(path).expanduser(), out.parent)
    return _Entry(role, survey, [place], inspection)


def _are_one_table(first: _Entry, second: _Entry) -> bool:
    if first[:2] != second[:2] or first.role == "spectra":  # two samples may well use the same ids
        return False
    return first.survey not in (None, STANDARD) or list(first.inspection.columns) == list(
        second.inspection.columns
    )


def _guesses(inspection: Inspection) -> dict[str, str]:
    names = {name.lower(): name for name in inspection.columns}
    if names.keys() & {"g", "r", "i"}:
        names.pop("z", None)  # a band, then
    found = {
        standard: [names[name] for name in usual if name in names] for standard, usual in _USUAL_NAMES.items()
    }
    return {standard: columns[0] for standard, columns in found.items() if columns}


def _magnitudes(inspection: Inspection) -> dict[str, str]:
    """The columns that look like magnitudes, with those of their errors."""
    names, found = {name.lower(): name for name in inspection.columns}, dict[str, str]()
    for name in filter(lambda name: "mag" in name, names):
        usual = (
            f"e_{name}",
            f"e{name}",
            f"{name}_err",
            f"{name}err",
            f"{name}_error",
            name.replace("mag", "magerr"),
        )
        if error := next(filter(names.__contains__, usual), None):
            found[names[name]] = names[error]
    return found


def _quoted(text: object) -> str:
    """JSON's strings and lists are valid TOML, and keep a name's line breaks out of a comment."""
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def _opening(entries: list[_Entry]) -> str:
    photometry = [entry.inspection for entry in entries if entry.role == "photometry"]
    settled = any("ebv" in table.origins for table in photometry)
    settled |= all(table.bands and all(band.dereddened for band in table.bands.values()) for table in photometry)
    note = "the surveys' own E(B-V). Or a dust map's path, or \"none\""
    if not settled:
        note = 'TO DO: no survey here has E(B-V), so give a dust map\'s path, or "none"'
    return (
        "# Try a patch with `allskyz run THIS_FILE --cone RA DEC RADIUS_DEG`. Paths are relative to this file.\n\n"
        'out = "photoz"  # gets result/, report.html, model/ and work files\n'
        f'extinction = "survey"  # {note}\n'
    )


def _section(role: str, entries: list[_Entry]) -> str:
    heading, explanation = _HEADINGS[role]
    lines = ["", f"# {explanation}"]
    if not entries:
        lines += [f"# TO DO: none of the files looks like {role}.", f"# {heading}", '# path = ""', ""]
    for entry in entries:
        lines += [
            heading,
            f"path = {_quoted(entry.paths if len(entry.paths) > 1 else entry.paths[0])}",
            *_survey_lines(entry),
            "",
        ]
    return "\n".join(lines)


def _survey_lines(entry: _Entry) -> list[str]:
    inspection = entry.inspection
    needed = {"ra", "dec", *["z_spec"] * (entry.role == "spectra")}
    if entry.survey and needed <= inspection.origins.keys() and (inspection.bands or entry.role != "photometry"):
        lines = (
            []
            if entry.survey == STANDARD
            else [f"survey = {_quoted(entry.survey)}  # {load_description(entry.survey).title}"]
        )
        observed = [name for name, band in inspection.bands.items() if band.missing_share < 1]
        return lines + [f"# Bands: {_quoted(observed)}"] * (entry.role == "photometry")
    guesses = _guesses(inspection)
    needed |= guesses.keys() & {"id"}
    lines = [f"# TO DO: no preset fits, so check these guesses. Its columns: {_quoted(list(inspection.columns))}"]
    lines += [
        f"survey.columns.{name} = {_quoted(guesses.get(name, name))}" for name in _USUAL_NAMES if name in needed
    ]
    if entry.role == "photometry":
        lines.append("# TO DO: uncomment each band, and name it as instrument_filter, such as sdss_g or decam_r.")
        for mag, error in (_magnitudes(inspection) or {"g": "g_err"}).items():
            lines.append(
                f'# survey.bands.NAME = {{ mag = {_quoted(mag)}, error = {_quoted(error)}, system = "ab" }}'
            )
        lines.append('# survey.bands.NAME = { flux = "...", error = "...", unit = "mJy" }')
    return lines
