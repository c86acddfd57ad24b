"""Someone who tries nodes on tables in design mode, which takes the steps of a run at a fraction of its cost."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tod_dagster.actions.designer import drafts
from tod_dagster.flows.faults import Fault
from tod_dagster.project.folder import Project

AWKWARD = 'a "b".c; --é'


def source(dataset, **settings):
    return {"type": "source", "dataset": dataset, **settings}


def sink(link, name):
    return {"type": "sink", "input": link, "dataset": f"workspace/{name}.parquet", "mode": "replace"}


class Designer:
    def __init__(self, root):
        self.project, self.nodes = Project.at(root), {}

    def table(self, name, columns):
        pq.write_table(pa.table(columns), self.project.root / f"data/{len(self.nodes)}.parquet")
        self.nodes[name] = source(f"workspace/{len(self.nodes)}.parquet")

    def node(self, kind, name="node", /, **settings):
        self.nodes[name] = {"type": kind, **settings}

    def preview(self, link="node", **options):
        return drafts.preview(self.project, "draft", link, None, {"nodes": self.nodes}, **options)

    def rows(self, link="node"):
        return [tuple(row.values()) for row in self.preview(link).table().to_pylist()]

    def bag(self, link="node"):
        return bag(self.rows(link))

    def notices(self, link="node"):
        """Beyond the one that says that it is a sample."""
        return " ".join(self.preview(link).notices[1:])

    def fault(self, link="node"):
        with pytest.raises(Fault) as caught:
            self.preview(link)
        return caught.value.remark

    def check(self):
        return drafts.check(self.project, "draft", {"nodes": self.nodes})


def bag(rows):
    return sorted(map(tuple, rows), key=repr)
