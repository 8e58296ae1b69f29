"""A panel's state, kept in a parameter node so that it is saved with the scene."""

import json
from typing import Any

import slicer

from radpathseg_slicer.scene.nodes import Node

DEFAULTS: dict[str, Any] = {
    "model": "", "quality": "fast", "device": "auto", "mpp": 0.0, "register": False,
    "all_frames": True, "replace_edited": False, "left_out": [], "matches": {}, "comparing": False,
    "show_uncertainty": False, "training_folder": "", "minutes": 5.0, "worklist": "",
    "doubtful_first": False, "own_models": [],
}  # fmt: skip


class Settings:
    """Values are JSON. A name that is no value is the role of a node."""

    def __init__(self, module: str) -> None:
        self.module = module

    @property
    def node(self) -> Node:
        scene = slicer.mrmlScene
        node = scene.GetSingletonNode(self.module, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self.module)
            node.SetModuleName(self.module)
            node.SetName(self.module)
            node = scene.AddNode(node)
        return node

    def __getitem__(self, name: str) -> Any:
        if name not in DEFAULTS:
            return self.node.GetNodeReference(name)
        stored = self.node.GetParameter(name)
        return json.loads(stored) if stored else DEFAULTS[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if name in DEFAULTS:
            self.node.SetParameter(name, json.dumps(value))
        else:
            self.node.SetNodeReferenceID(name, value.GetID() if value else None)


def read_attribute(node: Node, name: str, default: Any = None) -> Any:
    stored = node.GetAttribute(f"RadPathSeg.{name}") if node else None
    return json.loads(stored) if stored else default


def write_attribute(node: Node, name: str, value: Any) -> None:
    node.SetAttribute(f"RadPathSeg.{name}", json.dumps(value))
