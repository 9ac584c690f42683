"""Where each public log lies in the data folder, and how it is read."""

from pathlib import Path
from typing import Any

import tidegraph

# name: file, source, target, time, graph
LOGS: dict[str, tuple[str, int | str, int | str, int | str, str]] = {
    "uci": ("CollegeMsg.txt", 1, 2, 3, "directed"),
    "enron": ("ml_enron.csv.gz", "u", "i", "ts", "directed"),
    "wikipedia": ("ml_wikipedia.txt.gz", 1, 2, 3, "bipartite"),
    "uslegis": ("USLegis.csv.gz", "source", "destination", "timestamp", "undirected"),
    "bitcoin-otc": ("soc-sign-bitcoinotc.csv.gz", 1, 2, 4, "directed"),
    "mathoverflow": ("sx-mathoverflow.txt.gz", 1, 2, 3, "directed"),
    "movielens": ("ratings.csv.gz", "userId", "movieId", "timestamp", "bipartite"),
    "movietweetings": ("ratings.dat.gz", 1, 2, 4, "bipartite"),
    "online-retail": ("by-day", "CustomerID", "StockCode", "InvoiceDate", "bipartite"),
    "amazon-beauty": ("events.csv.gz", "user", "item", "time", "bipartite"),
    "tafeng": ("baskets.csv.gz", "user", "item", "basket", "bipartite"),
    "yoochoose": ("", "SessionId", "ItemId", "Time", "bipartite"),
    "github": ("events_2013.csv", "src", "dst", "time", "undirected"),
    "school": ("school.txt.gz", 1, 2, 3, "undirected"),
    "patent": ("patent.txt.gz", 1, 2, 3, "undirected"),
    "dblp": ("dblp.txt.gz", 1, 2, 3, "undirected"),
    "workplace": ("workplace_InVS15_tij.dat.gz", 2, 3, 1, "undirected"),
}
COUNT_SECONDS_FROM_ZERO = {"enron", "wikipedia", "workplace"}


def read_log(data: Path, name: str, **settings: Any) -> "tidegraph.Events":
    file, source, target, time, graph = LOGS[name]
    unit = {"time_unit": "s"} if name in COUNT_SECONDS_FROM_ZERO else {}
    return tidegraph.read_events(
        data / name / file, source=source, target=target, time=time, graph=graph, **unit | settings
    )
