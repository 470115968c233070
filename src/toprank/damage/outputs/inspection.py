"""The list that teams take into the field, and its files for phones."""

import json
import re
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from toprank.io.files import write_csv

CONFIRMED, TO_INSPECT, NOT_ASSESSED = "confirmed destroyed", "to inspect", "not assessed"
MAX_ON_PHONE = 2000
"""Of the list, and again of the buildings that were not assessed."""
_COLOURS = {CONFIRMED: "7a0019", TO_INSPECT: "ff8c1a", NOT_ASSESSED: "c9a7ff"}
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class Inspection:
    """Both tables are indexed by the row of the input, and cut to `MOST_ON_PHONE`."""

    listed: pd.DataFrame
    """Confirmed collapses, then the unlabelled by rank. Confirmed intact buildings are left out."""
    unseen: pd.DataFrame
    counts: dict[str, int]
    """Before the cut."""

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Inspection":
        labels, ranked = table["label"].to_numpy(float, na_value=np.nan), table["rank"].notna().to_numpy()
        confirmed, to_inspect, unseen = (
            np.flatnonzero(mask) for mask in (labels == 1, np.isnan(labels) & ranked, np.isnan(labels) & ~ranked)
        )
        columns = ["id", "rank", "score", "label", "status", "longitude", "latitude", "district"]
        # Thousands of known collapses must not crowd out the buildings that nobody has looked at.
        kept = confirmed[: max(MAX_ON_PHONE // 2, MAX_ON_PHONE - len(to_inspect))]
        listed, apart = (table.iloc[rows[:MAX_ON_PHONE]].filter(columns) for rows in (np.r_[kept, to_inspect], unseen))
        listed.insert(1, "order", pd.array(np.arange(1, len(listed) + 1), "Int64"))
        listed.insert(2, "group", np.where(listed["label"].notna(), CONFIRMED, TO_INSPECT))
        counts = {
            "confirmed_destroyed": len(confirmed),
            "to_inspect": len(to_inspect),
            "not_assessed": len(unseen),
            "left_out_as_intact": int((labels == 0).sum()),
            "in_phone_files": len(listed) + len(apart),
        }
        return cls(listed, apart.assign(group=NOT_ASSESSED), counts)


def write_phone_files(inspection: Inspection, folder: Path, title: str) -> None:
    table = pd.concat([inspection.listed, inspection.unseen], ignore_index=True)
    # What teams find at the top of the list may come back as labels, which must then feed no accuracy figure.
    write_csv(table.assign(chosen_by="model"), folder / "inspection.csv")
    points = gpd.points_from_xy(table["longitude"], table["latitude"], crs="EPSG:4326")
    points[table["longitude"].isna().to_numpy()] = None
    gpd.GeoDataFrame(table, geometry=points).to_parquet(folder / "inspection.parquet", index=False)
    records = json.loads(table.to_json(orient="records"))
    (folder / "inspection.geojson").write_text(_geojson(records), encoding="utf-8")
    (folder / "inspection.kml").write_text(_kml(records, title), encoding="utf-8")


def _pin_name(record: dict[str, Any]) -> str:
    return f"{record['order']}. {record['id']}" if record["order"] else str(record["id"])


def _geojson(records: list[dict[str, Any]]) -> str:
    def feature(record: dict[str, Any]) -> dict[str, Any]:
        place = [record["longitude"], record["latitude"]]
        return {
            "type": "Feature",
            "geometry": None if None in place else {"type": "Point", "coordinates": place},
            "properties": record | {"name": _pin_name(record), "marker-color": f"#{_COLOURS[record['group']]}"},
        }

    features = list(map(feature, records))
    return json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False, separators=(",", ":"))


def _kml(records: list[dict[str, Any]], title: str) -> str:
    def placemark(record: dict[str, Any], style: int) -> str:
        facts = [record["group"], f"rank {record['rank']}" if record["rank"] else record["status"]]
        # A description is shown as HTML, so users' text stays out of it.
        data = "".join(
            f'<Data name="{name}"><value>{escape(str(record[name]))}</value></Data>'
            for name in ("id", "district")
            if record.get(name)
        )
        return (
            f"<Placemark><name>{escape(_pin_name(record))}</name><description>{', '.join(facts)}</description>"
            f"<styleUrl>#pin{style}</styleUrl><ExtendedData>{data}</ExtendedData>"
            f"<Point><coordinates>{record['longitude']:.7f},{record['latitude']:.7f}</coordinates></Point></Placemark>\n"
        )

    styles, folders = [], []
    for style, (group, colour) in enumerate(_COLOURS.items()):
        members = [record for record in records if record["group"] == group and record["longitude"] is not None]
        if members:
            backwards = bytes.fromhex(colour)[::-1].hex()
            styles.append(f'<Style id="pin{style}"><IconStyle><color>ff{backwards}</color></IconStyle></Style>\n')
            pins = "".join(placemark(record, style) for record in members)
            folders.append(f"<Folder><name>{group.capitalize()}</name>\n{pins}</Folder>\n")
    body = _NOT_IN_XML.sub("\ufffd", f"<name>{escape(title)}</name>\n{''.join(styles + folders)}")
    return (
        '<?xml version="1.0" encoding="UTF-8"?>\n'
        f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>\n'
    )
