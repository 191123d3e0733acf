"""Operators that break CUDA source in the ways that learners do, one small edit at a time."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass

from gemmlab.teaching.excerpts import find_lines

ARGUMENTS = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
OBJECT = r"(?:\b\w+(?:\[[^\]]*\])?(?:\.|::))*\b"
NOT_CODE = re.compile(r'//.*|^#.*|"[^"\n]*"|static_assert\([^;]*;', re.MULTILINE)
# Names that a learner confuses, where the source has both.
TWINS = "row col, i j, x y, m n, n k, m k, top left, high low, row chunk"
TWINS += ", groupID threadID_in_group"


@dataclass(frozen=True)
class Mutant:
    subject: str
    operator: str
    edit: str  # the line, with «old|new» in it; a repeat is numbered
    source: str

    def __str__(self):
        return f"{self.subject}: {self.edit}"

    @property
    def lot(self):
        """A number from 0 to 1, which edits to other lines do not change."""
        return int.from_bytes(hashlib.sha256(str(self).encode()).digest()[:4]) / 2**32


def replaced(code, pattern, new):
    """An edit for each match. It replaces the group called `it`, or else the whole match."""
    for match in re.finditer(pattern, code):
        yield *match.span(match.re.groupindex.get("it", 0)), match.expand(new)


def calls_dropped(code, names):
    call = rf"(?<!void )(?<![\w.]){OBJECT}(?:{names})(?:<[^<>]*>)?{ARGUMENTS}"
    return replaced(code, call, "void()")


def initialiser_dropped(code):
    for start, end, new in replaced(code, r" = (?:0|\{\}|false|NONE)(?=[;,])|(?<=\w)\{\}(?=;)", ""):
        # Of the loops' counters, which are many and alike, only the one along K.
        if not re.search(r"(constexpr .*|for \(int (?!k0)\w+)\Z", code[:start]):
            yield start, end, new
    yield from calls_dropped(code, "fill_fragment|fill|memset|init")


def barrier_dropped(code):
    yield from calls_dropped(code, "__syncthreads|__syncwarp|sync_cluster")
    yield from replaced(code, "__syncthreads", "__syncwarp")
    yield from replaced(code, "sync_cluster", "__syncthreads")


def wait_dropped(code):
    waits = "wait_for_copies|wait_for_stores|wgmma_wait"
    yield from calls_dropped(code, f"{waits}|wait")
    yield from calls_dropped(code, "commit_copies|wgmma_commit|arrive_and_expect|release")
    yield from replaced(code, rf"(?:{waits})<(?P<it>[^<>]*)>", r"\g<it> + 1")
    yield from replaced(code, rf"\.wait(?P<it>{ARGUMENTS})", r"(\g<it> ^ 1)")


def fence_dropped(code):
    return calls_dropped(code, r"wgmma_fence|fence_async_proxy|publish_barriers|\w+_is_ready")


def guard_dropped(code):
    yield from replaced(code, rf"\bif {ARGUMENTS} (?:return|continue);", "")
    yield from replaced(code, rf"\bif {ARGUMENTS}(?! return;| continue;)", "")
    yield from replaced(code, r"(?:= |return )(?P<it>[^;=?\n]+ \? ([^;]+) : \w+);", r"\2")
    yield from replaced(code, r"(?:= |return )(?P<it>[^;=?\n]+ == [^;?]+ \? [^;:]+ : )", "")
    yield from replaced(code, r"\bf?(?:min|max)f?\(([^(),]+), ([^(),]+)\)", r"\1")
    yield from replaced(code, r"\bf?(?:min|max)f?\(([^(),]+), ([^(),]+)\)", r"\2")
    yield from replaced(code, r" & (?:mask|0xff\b)", "")
    operand = r"[\w.]+(?:\(\w+\))?(?: [-+*%] [\w.]+)*"
    test = rf"{operand} (?:[<>]=?|[=!]=) {operand}"
    yield from replaced(code, rf"{test} (?:&&|\|\|) ", "")
    yield from replaced(code, rf" (?:&&|\|\|) {test}", "")


def index_swapped(code):
    yield from replaced(code, r"\[([^][]+)\]\[(?!\1\])([^][]+)\]", r"[\2][\1]")
    yield from replaced(code, r"(?<=Idx\.)x", "y")
    yield from replaced(code, r"(?<=Idx\.)y", "x")
    yield from replaced(code, r"(?<= )/(?= \d)", "%")
    yield from replaced(code, r"(?<= )%(?= \d)", "/")
    for pair in map(str.split, TWINS.split(",")):
        for old, new in pair, pair[::-1]:
            if re.search(rf"(?<![\w.]){new}\b", code):
                use = rf"(?<![\w.])(?<!int )(?<!\+\+)(?<![a-z]\* ){old}\b(?! =[^=])"
                yield from replaced(code, use, new)


def bound_off_by_one(code):
    for old, *others in ("<", "<=", "+ 1 <"), (">=", ">", "+ 1 >="), (">", ">=", "> 1 +"):
        for new in others:
            yield from replaced(code, rf"(?<= )(?<!template ){old}(?= )", new)
    yield from replaced(code, r"for \(int \w+ = (?P<it>0)[;,]", "1")
    yield from replaced(code, r" [-+] 1\b", "")


OPERATORS = {
    "initialiser dropped": initialiser_dropped,
    "barrier dropped or weakened": barrier_dropped,
    "wait dropped or loosened": wait_dropped,
    "fence dropped": fence_dropped,
    "guard dropped": guard_dropped,
    "index swapped": index_swapped,
    "bound off by one": bound_off_by_one,
}


def mutants_of(subject, source, operators=OPERATORS, without=()):
    """Every mutant that the operators make of a source, outside the functions in `without`."""
    lines = NOT_CODE.sub(lambda match: re.sub(".", " ", match[0]), source).split("\n")
    for index in find_lines(source, list(without), subject):
        lines[index] = " " * len(lines[index])
    code = "\n".join(lines)
    seen = Counter()
    for operator in operators:
        for start, end, new in sorted(set(OPERATORS[operator](code))):
            before, after = source[:start], source[end:]
            line = before.rpartition("\n")[2], f"«{source[start:end]}|{new}»", after.split("\n")[0]
            edit = " ".join("".join(line).split())
            seen[edit] += 1
            edit += f" ({seen[edit]})" * (seen[edit] > 1)
            yield Mutant(subject, operator, edit, before + new + after)
