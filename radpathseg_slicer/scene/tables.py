"""Table nodes and plots."""

from collections.abc import Mapping, Sequence
from typing import Any

import vtk

from radpathseg.formats.tables import as_cell
from radpathseg_slicer.scene.nodes import Node, add_node
from radpathseg_slicer.scene.settings import Settings

Rows = Sequence[Mapping[str, Any]]


def fill_table(node: Node, rows: Rows) -> None:
    """Numbers stay numbers. Slicer can save the table as CSV, so text is made safe for that."""
    table = vtk.vtkTable()
    for key in {key: None for row in rows for key in row}:
        values = [row.get(key) for row in rows]
        if all(isinstance(value, int | float) for value in values):
            column = (
                vtk.vtkIntArray()
                if all(isinstance(v, int) for v in values)
                else vtk.vtkDoubleArray()
            )
        else:
            column, values = (
                vtk.vtkStringArray(),
                ["" if v is None else str(as_cell(v)) for v in values],
            )
        column.SetName(as_cell(key))
        for value in values:
            column.InsertNextValue(value)
        table.AddColumn(column)
    node.SetAndObserveTable(table)


def add_table(name: str, rows: Rows) -> Node:
    node = add_node("vtkMRMLTableNode", name)
    fill_table(node, rows)
    return node


def add_plot(table: Node, y_title: str, colours: Sequence[tuple[int, int, int]]) -> Node:
    """A line for each column after the first."""
    x, *columns = (table.GetColumnName(n) for n in range(table.GetNumberOfColumns()))
    chart = add_node("vtkMRMLPlotChartNode", f"{table.GetName()} plot")
    chart.SetXAxisTitle(x)
    chart.SetYAxisTitle(y_title)
    for column, colour in zip(columns, colours, strict=False):
        series = add_node("vtkMRMLPlotSeriesNode", column)
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetXColumnName(x)
        series.SetYColumnName(column)
        series.SetPlotType(series.PlotTypeScatter)
        series.SetColor(*(c / 255 for c in colour))
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return chart


def keep_table(settings: Settings, role: str, name: str, rows: Rows) -> None:
    """Fill the panel's own table of that role, and make it if the scene has none."""
    settings[role] = settings[role] or add_node("vtkMRMLTableNode", name)
    fill_table(settings[role], rows)


def rows_of(node: Node) -> list[dict[str, Any]]:
    table = node.GetTable()
    columns = [table.GetColumn(n) for n in range(table.GetNumberOfColumns())]
    return [{c.GetName(): c.GetValue(n) for c in columns} for n in range(table.GetNumberOfRows())]
