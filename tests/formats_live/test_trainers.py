"""The trainers' own code reads our exports. Run by `make test-formats`."""

import json
from pathlib import Path

import art
import pytest
import trl
from art.preprocessing.vllm_tokens import choice_vllm_token_metadata
from art.trajectories import TokenFlag
from art.utils.sft import iterate_file
from datasets import load_dataset
from openai.types.chat.chat_completion import Choice
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast
from trl.data_utils import apply_chat_template, is_conversational

import otel_traj
from support.spans import assistant, user
from support.training import answered, exported, run_of, with_tokens

RUNS = [
    with_tokens(answered("It has shipped.", group="g", reward=1)),
    with_tokens(answered("No idea.", arguments={"order": "seven", "fast": True}, group="g", reward=0)),
    answered(earlier=[user("Hello"), assistant("From before.")], group="h", reward=1),
    run_of(lambda tracing: tracing.chat([user("Hi")], assistant("Hello.", reasoning="Greet.")), group="h", reward=0),
]


@pytest.fixture(scope="module")
def tokenizer():
    """Qwen 3's template as TRL trains with it, over a vocabulary of single bytes."""
    core = Tokenizer(models.BPE({c: i for i, c in enumerate(sorted(pre_tokenizers.ByteLevel.alphabet()))}, []))
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    template = (Path(trl.__file__).parent / "chat_templates/qwen3_training.jinja").read_text()
    return PreTrainedTokenizerFast(tokenizer_object=core, chat_template=template, eos_token="<|im_end|>")


@pytest.fixture
def saved(tmp_path):
    def save(to):
        path = tmp_path / f"{to}.jsonl"
        path.write_text("".join(json.dumps(line) + "\n" for line in exported(RUNS, to).lines))
        return str(path)

    return save


@pytest.mark.parametrize("to", ["trl-sft", "trl-kto", "trl-dpo"])
def test_datasets_loads_trl_lines_unchanged_and_a_template_renders_them(to, saved, tokenizer, tmp_path):
    rows = load_dataset("json", data_files=saved(to), split="train", cache_dir=str(tmp_path))
    assert list(rows) == exported(RUNS, to).lines
    assert all(map(is_conversational, rows))
    texts = [apply_chat_template(row, tokenizer, tools=row["tools"]) for row in rows]
    good, bad = (texts[0]["chosen"], texts[0]["rejected"]) if to == "trl-dpo" else (t["completion"] for t in texts[:2])
    assert '"name": "lookup"' in texts[0]["prompt"]
    assert '"arguments": {"order": 7}' in good
    assert '"arguments": {"order": "seven", "fast": true}' in bad


def test_trls_masks_leave_only_the_runs_own_replies(tokenizer):
    row = exported(RUNS, "trl-sft").lines[2]
    prompt = tokenizer.apply_chat_template(row["prompt"], tools=row["tools"], add_generation_prompt=True)["input_ids"]
    whole = tokenizer.apply_chat_template(
        row["prompt"] + row["completion"], tools=row["tools"], return_assistant_tokens_mask=True
    )
    assert whole["input_ids"][: len(prompt)] == prompt
    masked = list(zip(whole["input_ids"], whole["assistant_masks"], strict=True))[len(prompt) :]
    trained = tokenizer.decode([token for token, is_reply in masked if is_reply])
    assert [text in trained for text in ('"order": 7', "Shipped.", "From before.", "shipped")] == [1, 1, 0, 0]


def test_chat_is_arts_sft_input_and_fits_a_template(saved, tokenizer):
    read = list(iterate_file(saved("chat"), epochs=1, shuffle_buffer_size=1))
    assert sorted(len(trajectory.messages()) for trajectory in read) == [2, 5, 5, 7]
    for line in exported(RUNS, "chat").lines:
        text = tokenizer.apply_chat_template(line["messages"], tools=line.get("tools"), tokenize=False)
        assert line["messages"][-1]["content"] in text


def test_art_finds_the_recorded_tokens(saved, tokenizer):
    groups = otel_traj.art_groups(saved("art"))
    assert [type(group) for group in groups] == [art.TrajectoryGroup] * 2
    assert [[run.reward for run in group] for group in groups] == [[1, 0], [1, 0]]
    run = groups[0].trajectories[0]
    assert [type(item) for item in run.messages_and_choices] == [dict, dict, Choice, dict, Choice]
    assert choice_vllm_token_metadata(run.messages_and_choices[-1]) == ([1, 2, 3, 1, 4], [3, 1])
    tokens = run.tokenize(model="model-1", tokenizer=tokenizer)
    sampled = [
        pair
        for *pair, flags in zip(tokens.tokens, tokens.logprobs, tokens.flags, strict=True)
        if flags & TokenFlag.SAMPLED
    ]
    assert sampled == [[3, -0.5], [1, -0.25]] * 2
    with pytest.raises(otel_traj.InvalidInputError, match="not ART groups"):
        otel_traj.art_groups(saved("chat"))
