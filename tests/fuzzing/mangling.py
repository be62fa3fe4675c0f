"""Ways to spoil a file: as bytes, as lines and words, and as a tree of YAML."""

import re
import struct

import yaml

NUMBERS = [
    *("0", "-1", "1", "2", "0.5", "-0.0", "1e-320", "1e308", "-1e308", "1e999", "nan", "-inf"),
    *("9" * 19, "-" + "9" * 19, "9" * 400, "9" * 5000, "1e", "1e999999999", "1_0", "0x1F", "٣"),
    *("2147483648", "1.5D+00", "1,5", "***", "1.2-100", "1/0", "²"),
]
WORDS = [
    *("", " ", "null", "true", "a", "mass", "step", "time", "m", "kg/", "m**1e9", "degC", "%", "."),
    *("..", "a/b", "x" * 300, "\ud800", "\0", "\x1b[31m", "é", "{0}", "$(x)", "(", "(?P<a>", "*"),
    *("x", "u = 1", "1/0", "x**x**9", "9**9**9", "sqrt(-1)", "f(", "lambda: 0", "[1, 2]", "a: b"),
]
MARKS = [*",;\t|\"'#=:[]{}()-+.&*!\n\r\\\0\x1a", "\ufeff", "```", "---", "\n  ", "0: ", "%MON "]
_NUMBER = re.compile(r"(?<![\w.])-?\d[\d.]*(?:[eEdD][-+]?\d+)?")
_FENCED = re.compile(r"(?ms)(?<=^```yaml\n).*?(?=^```)|(?<=\A---\n).*?(?=^---)")


def binary(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        # Headers lie at the start, and matter most.
        at = rng.randrange(min(len(data), rng.choice([32, 512, len(data)])) or 1)
        word = struct.pack(rng.choice(["<q", ">q"]), rng.choice([0, -1, 2**31 - 1, 2**62]))
        real = struct.pack(rng.choice(["<d", ">d"]), float(rng.choice(NUMBERS[:12])))
        match rng.randrange(6):
            case 0:
                del data[at:]
            case 1:
                data[at:at] = data[at : at + rng.choice([1, 8, 64])]
            case 2:
                data[at - at % 8 : at - at % 8 + 8] = rng.choice([word, real])
            case _:
                data[at : at + 1] = rng.randbytes(1)
    return bytes(data)


def text(data, rng):
    if rng.random() < 0.08:
        return binary(data.decode().encode(rng.choice(["utf-8", "utf-16", "utf-16-be"])), rng)
    spoilt = data.decode()
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        spoilt = rng.choice([_number, _number, _word, _line])(spoilt, rng)
    return spoilt.encode(errors="surrogatepass")


def _number(text, rng):
    found = list(_NUMBER.finditer(text))
    if not found:
        return text
    one = rng.choice(found)
    return text[: one.start()] + rng.choice(NUMBERS) + text[one.end() :]


def _word(text, rng):
    words = re.findall(r"(?s)\w+|.", text) or [""]
    at = rng.randrange(min(len(words), rng.choice([20, len(words), len(words)])))
    words[at] = rng.choice(rng.choice([words, WORDS, MARKS, [words[at] + rng.choice(MARKS)]]))
    return "".join(words)


def _line(text, rng):
    lines = text.split("\n")
    at, other = rng.randrange(len(lines)), rng.choice(lines)
    cut = lines[at][: rng.randrange(len(lines[at]) + 1)]
    choices = [[], [other], [other, lines[at]], [cut], [lines[at] + other], [" " + lines[at]]]
    lines[at : at + 1] = rng.choice(choices)
    return "\n".join(lines)


def tree(data, rng, schema=None):
    """Valid YAML that says something else. With a JSON Schema, keys that the sample lacks too."""
    if rng.random() < 0.25:
        return text(data, rng)
    root = yaml.load(data, yaml.CSafeLoader)
    for _ in range(rng.choice([1, 1, 2, 3])):
        if schema and rng.random() < 0.6:
            root = _grown(root, schema, schema.get("$defs", {}), rng)
        else:
            places = list(_places(root))
            (parent, key), (other, its_key) = rng.choice(places), rng.choice(places)
            copy = yaml.load(_dump(other[its_key]), yaml.CSafeLoader)
            parent[key] = rng.choice([_leaf(rng), _leaf(rng), copy, [copy, copy], [], {}])
    return _dump(root).encode()


def page(data, rng):
    """Markdown, with its front matter or one of its blocks of YAML spoilt as a tree."""
    source = data.decode()
    if not (blocks := list(_FENCED.finditer(source))) or rng.random() < 0.4:
        return text(data, rng)
    one = rng.choice(blocks)
    return (
        source[: one.start()].encode() + tree(one[0].encode(), rng) + source[one.end() :].encode()
    )


def _dump(root):
    return yaml.dump(root, Dumper=yaml.CSafeDumper, sort_keys=False, width=10**6)


def _leaf(rng):
    numbers = [0, -1, 1, 2, 3, 0.5, 1e-320, 1e308, 10**18, 10**40, float("inf"), float("nan")]
    return rng.choice(rng.choice([numbers, [word for word in WORDS if word != "\ud800"]]))


def _places(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _places(node[key])


def _grown(node, schema, definitions, rng):
    """The node, with one more value somewhere below it, of a type that the schema allows."""
    if "$ref" in schema:
        return _grown(node, definitions[schema["$ref"].rpartition("/")[2]], definitions, rng)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return _grown(node, rng.choice(options), definitions, rng)

    def below(child, its_schema):
        return _grown(child, its_schema if isinstance(its_schema, dict) else {}, definitions, rng)

    if "enum" in schema or "const" in schema:
        return rng.choice(schema.get("enum") or [schema["const"]])
    if schema.get("type") == "object":
        node, keys = node if isinstance(node, dict) else {}, schema.get("properties", {})
        lacking = [key for key in schema.get("required", ()) if key not in node]
        for key in [*lacking, rng.choice([*keys, *node, *node] if keys else [*node, "mass", "x"])]:
            node[key] = below(node.get(key), keys.get(key, schema.get("additionalProperties")))
        return node
    if schema.get("type") == "array":
        node = node if isinstance(node, list) else []
        at = rng.randrange(len(node) + 1)
        node[at : at + 1] = [below(node[at] if at < len(node) else None, schema.get("items"))]
        return node
    kinds = {"integer": int, "number": int | float, "string": str}.get(schema.get("type"), object)
    if schema.get("type") in ("boolean", "null"):
        return rng.choice([True, False, None])
    return next(leaf for leaf in iter(lambda: _leaf(rng), None) if isinstance(leaf, kinds))
