"""Builds a section's widgets, and keeps each in step with the controller.

In PythonQt a property hides its getter: `combo.currentIndex` is a number and cannot be called.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import qt
import slicer

from radpathseg.formats.tables import shown
from radpathseg_slicer import host
from radpathseg_slicer.control.session import Activity, Session

Widget = Any
MAX_TABLE_ROWS = 2000
VISIBLE_ROWS = 9
_UNSET = object()


class Form:
    def __init__(self, session: Session, widgets: dict[str, Widget], title: str = "") -> None:
        """Every widget is entered in `widgets` under its name, which also keeps it alive."""
        self.session, self.widgets = session, widgets
        self.updates: list[Callable[[], None]] = []
        self.updating = False
        self.box = host.collapsible(title) if title else qt.QWidget()
        self.layout = qt.QFormLayout(self.box)

    def refresh(self) -> None:
        self.updating = True
        try:
            for update in self.updates:
                with self.session.reporting():
                    update()
        finally:
            self.updating = False

    def follow(self, read: Callable[[], Any], write: Callable[[Any], Any]) -> None:
        """Call `write` whenever `read` gives another value."""
        last = _UNSET

        def update() -> None:
            nonlocal last
            if (value := read()) != last:
                last = value
                write(value)

        self.updates.append(update)

    def add(
        self,
        name: str,
        widget: Widget,
        tip: str,
        label: Widget = None,
        when: Callable[[], Any] | None = None,
    ) -> Widget:
        self.widgets[name] = widget
        widget.setToolTip(tip)
        label = qt.QLabel(label) if isinstance(label, str) else label
        if label is None:
            self.layout.addRow(widget)
        else:
            self.widgets[f"{name} label"] = label
            self.layout.addRow(label, widget)
        if when:
            self.follow(
                lambda: bool(when()), lambda on: [w.setVisible(on) for w in (widget, label) if w]
            )
        return widget

    def on(self, widget: Widget, signal: str, action: Callable[..., Any]) -> None:
        """The user's actions only: not the changes that `refresh` makes."""

        def handle(*arguments: Any) -> None:
            if not self.updating:
                with self.session.reporting():
                    action(*arguments)

        widget.connect(signal, handle)

    def buttons(
        self, *buttons: tuple[str, str, Callable[[], Any]], when: Callable[[], Any] | None = None
    ) -> None:
        """A row of (text, tooltip, action)."""
        row = qt.QWidget()
        layout = qt.QHBoxLayout(row)
        layout.setContentsMargins(0, 0, 0, 0)
        for text, tip, action in buttons:
            button = self.widgets[text] = qt.QPushButton(text)
            button.setToolTip(tip)
            self.on(button, "clicked()", lambda *_, action=action: action())
            layout.addWidget(button)
        self.add(f"{buttons[0][0]} row", row, "", when=when)

    def node(
        self, role: str, label: Widget, types: Sequence[str], none: str, tip: str, **options: Any
    ) -> None:
        settings = self.session.settings
        selector = host.node_selector(types, none, can_add=options.pop("can_add", False))
        read = options.pop("read", lambda: settings[role])
        self.add(role, selector, tip, label, **options)

        def chosen(node: Any) -> None:
            if not slicer.mrmlScene.IsBatchProcessing():
                settings[role] = node

        def show() -> None:
            if selector.currentNode() is not read():
                selector.setCurrentNode(read())

        self.on(selector, "currentNodeChanged(vtkMRMLNode*)", chosen)
        self.updates.append(show)

    def check(
        self,
        name: str,
        text: str,
        tip: str,
        action: Callable[[bool], Any] | None = None,
        **options: Any,
    ) -> None:
        settings, box = self.session.settings, self.add(name, qt.QCheckBox(text), tip, **options)
        self.on(box, "toggled(bool)", action or (lambda on: settings.__setitem__(name, on)))
        self.updates.append(lambda: box.setChecked(settings[name]))

    def choice(self, name: str, label: str, values: Sequence[str], tip: str) -> None:
        settings, combo = self.session.settings, self.add(name, qt.QComboBox(), tip, label)
        combo.addItems(list(values))
        self.on(combo, "currentIndexChanged(int)", lambda n: settings.__setitem__(name, values[n]))
        self.follow(
            lambda: settings[name], lambda value: combo.setCurrentIndex(values.index(value))
        )

    def number(
        self, name: str, label: str, limits: tuple[float, float], decimals: int, tip: str
    ) -> Widget:
        settings, box = self.session.settings, self.add(name, qt.QDoubleSpinBox(), tip, label)
        box.setDecimals(decimals)
        box.setRange(*limits)
        box.setKeyboardTracking(False)
        self.on(box, "valueChanged(double)", lambda value: settings.__setitem__(name, value))
        self.follow(lambda: settings[name], box.setValue)
        return box

    def text(self, name: str, read: Callable[[], str], label: str | None = None) -> Widget:
        """Always plain text: it may hold the names of the user's files and segments."""
        widget = self.add(name, qt.QLabel(), "", label, when=read)
        widget.setTextFormat(qt.Qt.PlainText)
        widget.setTextInteractionFlags(qt.Qt.TextSelectableByMouse)
        widget.setWordWrap(True)
        self.follow(read, widget.setText)
        return widget

    def table(
        self,
        name: str,
        read: Callable[[], Sequence[Mapping[str, Any]]],
        tip: str,
        on_row: Callable[[int], Any] | None = None,
    ) -> Widget:
        table = self.add(name, qt.QTableWidget(), tip)
        table.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
        table.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
        table.verticalHeader().setVisible(False)
        table.horizontalHeader().setStretchLastSection(True)
        self.follow(read, lambda rows: fill(table, rows[:MAX_TABLE_ROWS]))
        if on_row:
            self.on(table, "cellClicked(int,int)", lambda row, column: on_row(row))
        return table

    def progress(self, name: str, read: Callable[[], Activity | None]) -> None:
        bar = self.add(name, qt.QProgressBar(), "", when=read)
        self.follow(lambda: (a := read()) and round(100 * a.done), lambda n: bar.setValue(n or 0))
        self.text(f"{name} stage", lambda: a.stage if (a := read()) else "")


def fill(table: Widget, rows: Sequence[Mapping[str, Any]]) -> None:
    columns = list({key: None for row in rows for key in row})
    table.setVisible(bool(rows))
    table.setRowCount(len(rows))
    table.setColumnCount(len(columns))
    table.setHorizontalHeaderLabels([key.replace("_", " ") for key in columns])
    for r, row in enumerate(rows):
        for c, key in enumerate(columns):
            table.setItem(r, c, qt.QTableWidgetItem(shown(row.get(key))))
    table.resizeColumnsToContents()
    if rows:
        table.setFixedHeight(int((min(len(rows), VISIBLE_ROWS) + 1.6) * table.rowHeight(0)))
