"""The widget and the self-test of both modules. Slicer imports this as it starts."""

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest, ScriptedLoadableModuleWidget


class ModuleWidget(ScriptedLoadableModuleWidget):
    module: str
    dimensions: int

    def setup(self) -> None:
        ScriptedLoadableModuleWidget.setup(self)
        from radpathseg_slicer.panel.panel import Panel

        self.panel = Panel(self.module, self.dimensions, self.layout)

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.leave()

    def cleanup(self) -> None:
        self.panel.close()


class ModuleTest(ScriptedLoadableModuleTest):
    module: str

    def runTest(self) -> None:
        from radpathseg_slicer.samples import self_test

        dice = self_test(slicer.util.getModuleWidget(self.module).panel)
        self.delayDisplay(f"The test passed: Dice {dice:.2f} on a phantom, which is not accuracy.")
