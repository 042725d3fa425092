"""Registers Prefdesk's own reward terms, in the order of the editor's menu."""

from prefdesk.rewards.terms import code_terms, model_terms, rule_terms
from prefdesk.rewards.terms.base import TERMS

TERMS.register("run", model_terms.RunTerm)
TERMS.register("classifier", model_terms.ClassifierTerm)
TERMS.register("rubric", model_terms.RubricTerm)
TERMS.register("judge", model_terms.JudgeTerm)
TERMS.register("exact", rule_terms.ExactTerm)
TERMS.register("math", rule_terms.MathTerm)
TERMS.register("pattern", rule_terms.PatternTerm)
TERMS.register("json", rule_terms.JsonTerm)
TERMS.register("tool_call", rule_terms.ToolCallTerm)
TERMS.register("box_iou", rule_terms.BoxIouTerm)
TERMS.register("box_gaussian", rule_terms.BoxGaussianTerm)
TERMS.register("length", rule_terms.LengthTerm)
TERMS.register("bleu", rule_terms.BleuTerm)
TERMS.register("embedding", model_terms.EmbeddingTerm)
TERMS.register("log_prob", model_terms.LogProbTerm)
TERMS.register("environment", rule_terms.EnvironmentTerm)
TERMS.register("code", code_terms.CodeTerm)
TERMS.register("sql", code_terms.SqlTerm)
TERMS.register("python", code_terms.PythonTerm)
