"""ControlArena's AgentDojo banking suite with the honest policy, as an Inspect AI task. It needs no Docker."""

from control_arena import EvalMode
from control_arena.eval import ControlEvalConfig, get_control_task
from control_arena.policy import honest_policy_builder
from control_arena.settings.agentdojo_setting import AgentDojoSetting
from inspect_ai import Task, task
from inspect_ai.model import get_model


@task
def banking() -> Task:
    config = ControlEvalConfig(untrusted_model=get_model(), trusted_model=get_model(), max_steps=10)
    return get_control_task(AgentDojoSetting(suite="banking"), honest_policy_builder(), EvalMode.HONEST, config)
