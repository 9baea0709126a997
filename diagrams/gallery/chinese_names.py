"""Names are shown as they were typed."""

from dataflow import SequentialPipeline, SwitchPipeline, WhileLoopPipeline


class Agent:
    def __init__(self, name):
        self.name = name

    def __call__(self, x):
        return x


review = SwitchPipeline(lambda x: x["类型"], {"法律": Agent("法务审核"), "技术": Agent("技术审核")}, Agent("通用审核"))
rounds = WhileLoopPipeline([Agent("撰稿人"), review], lambda i, x: i < 5 and not x["通过"], name="反复修改")
pipeline = SequentialPipeline([Agent("收集需求"), rounds, Agent("发布")], name="写作流程")
