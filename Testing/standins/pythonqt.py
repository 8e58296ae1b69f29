"""A `qt` module over PySide6 that rejects what PythonQt rejects.

A property hides its getter, an unknown attribute cannot be assigned, and signals are connected by
their exact signature. An exception in a slot is kept, so that it fails the test.
"""

import os
import types

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("QT_LOGGING_RULES", "default.warning=false")

from PySide6 import QtCore, QtGui, QtWidgets

application = QtWidgets.QApplication.instance() or QtWidgets.QApplication([])
slot_errors = []
answers = []
"""What the user will choose in the next dialogs, in order."""


def unwrap(value):
    return object.__getattribute__(value, "real") if isinstance(value, Strict) else value


def wrap(value):
    return Strict(value) if isinstance(value, QtCore.QObject) else value


def guarded(function):
    def slot(*arguments):
        try:
            function(*map(wrap, arguments))
        except Exception as error:
            slot_errors.append(error)

    return slot


class Strict:
    def __init__(self, real):
        object.__setattr__(self, "real", real)

    def __getattr__(self, name):
        real = unwrap(self)
        if real.metaObject().indexOfProperty(name) >= 0:
            return real.property(name)
        member = getattr(real, name)
        if not callable(member):
            return member
        return lambda *arguments: wrap(member(*map(unwrap, arguments)))

    def __setattr__(self, name, value):
        real = unwrap(self)
        if real.metaObject().indexOfProperty(name) < 0:
            raise AttributeError(f"'{name}' does not exist on {type(real).__name__}")
        real.setProperty(name, value)

    def connect(self, signature, function):
        real, name = unwrap(self), signature.partition("(")[0]
        if signature not in getattr(real, "SIGNATURES", ()) and (
            real.metaObject().indexOfSignal(signature) < 0
        ):
            raise ValueError(f"{type(real).__name__} has no signal {signature}")
        slot = guarded(function)
        getattr(real, name).connect((lambda: slot()) if signature.endswith("()") else slot)


class Class:
    def __init__(self, real):
        self.real = real

    def __call__(self, *arguments):
        return wrap(self.real(*map(unwrap, arguments)))

    def __getattr__(self, name):
        return getattr(self.real, name)


class FileDialog:
    @staticmethod
    def getExistingDirectory(parent, *texts):
        return str(answers.pop(0) or "")

    getOpenFileName = getSaveFileName = getExistingDirectory


class InputDialog(QtWidgets.QInputDialog):
    def exec_(self):
        wanted = answers.pop(0)
        self.setTextValue(next(item for item in self.comboBoxItems() if wanted in item))
        return 1


def _find(name):
    for module in (QtWidgets, QtGui, QtCore):
        if name.startswith("Q") and hasattr(module, name):
            return Class(getattr(module, name))
    raise AttributeError(name)


qt = types.ModuleType("qt")
qt.__getattr__ = _find
qt.QFileDialog, qt.QInputDialog = FileDialog, Class(InputDialog)
