#!/usr/bin/env python3
"""Writes the modules under src/ from the public items of a released commit."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
FORMAT_VERSION = 57

# Each crate, and the name of its module here, which also abbreviates it in paths.
CRATES = {
    "capve": "capve",
    "capve_api": "api",
    "capve_plan": "plan",
    "capve_proxmox": "proxmox",
    "capve_seed": "seed",
    "capve_sim": "sim",
}

# rustdoc names an item by where it is defined, which is often a private module.
PUBLIC_PATHS = [
    (r"(?:alloc|core|std)::(\w+)::(?:.*::)?(\w+)", r"std::\1::\2"),
    (r"clap_builder::.*::(\w+)", r"clap::\1"),
    (r"futures_core::(.*)", r"futures::\1"),
    (r"k8s_openapi::v1_\d+::(.*)::\w+::(\w+)", r"k8s_openapi::\1::\2"),
    (r"kube_core::object::(\w+)", r"kube::core::object::\1"),
    (r"kube_(?:client|core)::.*::(\w+)", r"kube::\1"),
    (r"kube_runtime::(\w+)::.*::(\w+)", r"kube::runtime::\1::\2"),
    (r"serde_core::(.*)", r"serde::\1"),
    (r"tokio::sync::mpsc::.*::(\w+)", r"tokio::sync::mpsc::\1"),
    (r"(tokio|tokio_util)::sync::.*::(\w+)", r"\1::sync::\2"),
    (r"(\w+)::(?:.*::)?(\w+)", r"\1::\2"),
]

PRELUDE = {
    *("AsRef", "Box", "Clone", "Copy", "Default", "DoubleEndedIterator", "Eq", "Fn"),
    *("FnMut", "FnOnce", "From", "Future", "Into", "IntoIterator", "Iterator"),
    *("Option", "Ord", "PartialEq", "PartialOrd", "Result", "Send", "Sized"),
    *("String", "Sync", "ToString", "TryFrom", "Unpin", "Vec"),
}

# No bound can name these on stable Rust, or none should.
UNSTATED_TRAITS = {"Drop", "Freeze", "StructuralPartialEq", "UnsafeUnpin"}

# A body for a trait's method, by the trait that its result must implement.
BODIES = {"impl Future": "std::future::pending()", "impl Iterator": "std::iter::empty()"}


class Unnameable(Exception):
    """A signature has a type that no public path leads to."""


def tagged(value: Json | str) -> tuple[str, Any]:
    """Splits one of rustdoc's enums into its variant and its content."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def listed(opening: str, parts: Iterable[str], closing: str) -> str:
    """Joins the parts between delimiters, or gives nothing if there are none."""
    inner = ", ".join(parts)
    return f"{opening}{inner}{closing}" if inner else ""


class Crate:
    """One crate's rustdoc output."""

    def __init__(self, name: str, directory: Path) -> None:
        self.name = name
        self.doc: Json = json.loads((directory / f"{name}.json").read_text())
        if self.doc["format_version"] != FORMAT_VERSION:
            sys.exit(f"rustdoc wrote format {self.doc['format_version']}, not {FORMAT_VERSION}")

    def items(self, ids: Iterable[int | None]) -> list[Json]:
        """Those of the items that are public."""
        index = self.doc["index"]
        return [index[str(id_)] for id_ in ids if str(id_) in index]

    def definition(self, id_: int) -> str:
        return "::".join(self.doc["paths"][str(id_)]["path"])

    def exports(self) -> Iterator[tuple[str, int]]:
        """Every public path with its item, the shortest first."""
        modules = deque([(CRATES[self.name], self.doc["root"])])
        while modules:
            prefix, module = modules.popleft()
            for name, id_ in sorted(self.members(module)):
                yield f"{prefix}::{name}", id_
                if any("module" in item["inner"] for item in self.items([id_])):
                    modules.append((f"{prefix}::{name}", id_))

    def members(self, module: int) -> Iterator[tuple[str, int]]:
        for item in self.items(self.items([module])[0]["inner"]["module"]["items"]):
            kind, inner = tagged(item["inner"])
            if kind != "use":
                yield item["name"], item["id"]
            elif inner["is_glob"]:
                yield from self.members(inner["id"])
            else:
                yield inner["name"], inner["id"]


class Syntax:
    """Writes rustdoc's types and bounds as Rust, and collects the imports that they need."""

    def __init__(self, crate: Crate, released: dict[str, str]) -> None:
        self.crate = crate
        self.released = released
        self.imports: dict[str, str] = {}
        # What stands for `Self`, and for an elided lifetime.
        self.this = "Self"
        self.elided: str | None = None

    def name(self, id_: int) -> str:
        definition = self.crate.definition(id_)
        if definition.split("::")[0] in CRATES:
            if definition not in self.released:
                raise Unnameable(definition)
            return self.released[definition]
        path = next(
            re.sub(pattern, public, definition)
            for pattern, public in PUBLIC_PATHS
            if re.fullmatch(pattern, definition)
        )
        name = path.split("::")[-1]
        if name in PRELUDE:
            return name if path.startswith("std::") else path
        return name if self.imports.setdefault(name, path) == path else path

    def path(self, path: Json, constraints: Iterable[str] = ()) -> str:
        kind, args = tagged(path["args"] or "none")
        parts: list[str] = []
        if kind == "parenthesized":
            outer, self.elided = self.elided, None
            inputs = ", ".join(map(self.type, args["inputs"]))
            output = f" -> {self.type(args['output'])}" if args["output"] else ""
            self.elided = outer
            return f"{self.name(path['id'])}({inputs}){output}"
        if kind == "angle_bracketed":
            parts = [*map(self.argument, args["args"]), *map(self.constraint, args["constraints"])]
        return self.name(path["id"]) + listed("<", [*parts, *constraints], ">")

    def argument(self, argument: Json) -> str:
        kind, inner = tagged(argument)
        return self.lifetime(inner) if kind == "lifetime" else self.type(inner)

    def constraint(self, constraint: Json) -> str:
        kind, inner = tagged(constraint["binding"])
        if kind == "equality":
            return f"{constraint['name']} = {self.type(inner['type'])}"
        return f"{constraint['name']}: {self.bounds(inner)}"

    def lifetime(self, name: str) -> str:
        return self.elided if name == "'_" and self.elided else name

    def type(self, type_: Json) -> str:
        kind, inner = tagged(type_)
        match kind:
            case "primitive":
                return "!" if inner == "never" else str(inner)
            case "generic":
                return self.this if inner == "Self" else str(inner)
            case "resolved_path":
                return self.path(inner)
            case "tuple":
                return f"({', '.join(map(self.type, inner))}{',' * (len(inner) == 1)})"
            case "slice":
                return f"[{self.type(inner)}]"
            case "array":
                return f"[{self.type(inner['type'])}; {inner['len']}]"
            case "impl_trait":
                return f"impl {self.bounds(inner)}"
            case "dyn_trait":
                traits = [self.path(bound["trait"]) for bound in inner["traits"]]
                lifetime = [self.lifetime(inner["lifetime"])] if inner["lifetime"] else []
                return f"dyn {' + '.join(traits + lifetime)}"
            case "borrowed_ref":
                return self.reference(inner)
            case "qualified_path":
                owner = self.type(inner["self_type"])
                if inner["trait"]["path"]:
                    owner = f"<{owner} as {self.path(inner['trait'])}>"
                return f"{owner}::{inner['name']}"
        raise NotImplementedError(f"a type of kind {kind}")

    def reference(self, reference: Json) -> str:
        lifetime = self.lifetime(reference["lifetime"] or "'_")
        target = self.type(reference["type"])
        if target.startswith(("dyn ", "impl ")) and " + " in target:
            target = f"({target})"
        prefix = "" if lifetime == "'_" else f"{lifetime} "
        return f"&{prefix}{'mut ' * reference['is_mutable']}{target}"

    def bounds(self, bounds: list[Json]) -> str:
        return " + ".join(map(self.bound, bounds))

    def bound(self, bound: Json) -> str:
        kind, inner = tagged(bound)
        if kind == "outlives":
            return self.lifetime(inner)
        if kind == "use":
            return f"use<{', '.join(self.lifetime(tagged(each)[1]) for each in inner)}>"
        binder = listed("for<", (each["name"] for each in inner["generic_params"]), "> ")
        modifier = "?" if inner["modifier"] == "maybe" else ""
        return binder + modifier + self.path(inner["trait"])

    def parameters(self, *generics: Json) -> list[str]:
        """The declarations of generic parameters, lifetimes first."""
        declared = []
        for parameter in (each for scope in generics for each in scope["params"]):
            kind, inner = tagged(parameter["kind"])
            if kind == "lifetime":
                bounds = " + ".join(inner["outlives"])
            elif inner["is_synthetic"]:
                continue
            else:
                bounds = self.bounds(inner["bounds"])
            declared.append(parameter["name"] + listed(": ", [bounds], ""))
        return sorted(declared, key=lambda each: not each.startswith("'"))

    def predicates(self, *generics: Json) -> Iterator[str]:
        for predicate in (each for scope in generics for each in scope["where_predicates"]):
            kind, inner = tagged(predicate)
            if kind == "lifetime_predicate":
                yield f"{inner['lifetime']}: {' + '.join(inner['outlives'])}"
            else:
                yield f"{self.type(inner['type'])}: {self.bounds(inner['bounds'])}"


class Checks(Syntax):
    """Writes the macro calls for one crate."""

    def module(self, commit: str) -> str:
        body = ""
        for path, id_ in self.crate.exports():
            lines = list(self.export(path, id_))
            gap = "\n" if len(lines) > 1 and not body.endswith("\n\n") else ""
            body += gap + "".join(lines) + "\n" * (len(lines) > 1)
        crates = [
            f"{crate} as {short}"
            for crate, short in CRATES.items()
            if crate != short and re.search(rf"(?<![\w:]){short}::", body)
        ]
        imports = "".join(f"use {each};\n" for each in [*crates, *self.imports.values()])
        package = self.crate.name.replace("_", "-")
        return f"//! `{package}` at {commit}. Written by `generate.py`.\n\n{imports}\n{body}"

    def export(self, path: str, id_: int) -> Iterator[str]:
        items = self.crate.items([id_])
        kind, inner = tagged(items[0]["inner"] if items else "foreign")
        self.this = "Self"
        match kind:
            case "function":
                yield from self.function(path, inner)
            case "constant":
                yield call("constant", f"{path}: {self.type(inner['type'])}")
            case "type_alias":
                generics, alias = self.declaration(path, inner)
                yield call("alias", f"{generics}{alias} = {self.type(inner['type'])}")
            case "struct" | "enum" if path != self.name(id_):
                generics, alias = self.declaration(path, inner)
                _, original = self.declaration(self.name(id_), inner)
                yield call("alias", f"{generics}{alias} = {original}")
            case "struct" | "enum":
                yield from self.data(path, inner)
                yield from self.impls(inner["impls"], inner["generics"])
            case "trait" if path == self.name(id_):
                yield from self.trait(path, inner)
                yield from self.impls(self.foreign(inner["implementations"]), inner["generics"])
            case _:
                yield call("exists", path)

    def declaration(self, path: str, item: Json) -> tuple[str, str]:
        """A type's parameters in brackets, and the type applied to them."""
        names = (each["name"] for each in item["generics"]["params"])
        generics = listed("@[", self.parameters(item["generics"]), "] ")
        return generics, path + listed("<", names, ">")

    def data(self, path: str, item: Json) -> Iterator[str]:
        generics, self.this = self.declaration(path, item)
        if "variants" in item:
            variants = (
                variant["name"] + self.fields(variant["inner"]["variant"]["kind"])
                for variant in self.crate.items(item["variants"])
            )
            yield call("variants", f"{generics}{self.this} {{ {', '.join(variants)} }}")
        elif fields := self.fields(item["kind"]):
            yield call("fields", f"{generics}{self.this}{fields}")

    def fields(self, shape: Json | str) -> str:
        kind, inner = tagged(shape)
        ids = inner if kind == "tuple" else inner["fields"] if inner else []
        fields = (
            f"{identifier(field['name'])}: {self.inferable(field['inner']['struct_field'])}"
            for field in self.crate.items(ids)
        )
        return listed(" { ", fields, " }")

    def inferable(self, type_: Json) -> str:
        try:
            return self.type(type_)
        except Unnameable:
            return "_"

    def foreign(self, ids: list[int]) -> Iterator[int]:
        """Those of a trait's implementations that no type of this crate lists as its own."""
        for item in self.crate.items(ids):
            target = item["inner"]["impl"]["for"].get("resolved_path", {}).get("id")
            if not self.crate.items([target]):
                yield item["id"]

    def impls(self, ids: Iterable[int], declared: Json) -> Iterator[str]:
        traits: dict[tuple[str, str], list[str]] = defaultdict(list)
        methods: list[str] = []
        for impl in (item["inner"]["impl"] for item in self.crate.items(ids)):
            if impl["blanket_impl"] or impl["is_negative"]:
                continue
            self.this = self.type(impl["for"])
            if not impl["trait"]:
                methods += self.associated(f"<{self.this}>", impl["items"], impl["generics"])
            elif impl["trait"]["path"].split("::")[-1] not in UNSTATED_TRAITS:
                # An auto trait's implementation leaves out the bounds that the type declares.
                parameters = self.parameters(declared if impl["is_synthetic"] else impl["generics"])
                generics = listed("@[", (each for each in parameters if each != "'de"), "] ")
                clause = listed(" where [", self.predicates(impl["generics"]), "]")
                traits[generics + self.this, clause].append(self.implemented(impl))
        for (subject, clause), names in sorted(traits.items()):
            yield call("implements", f"{subject}: [{' + '.join(sorted(names))}]{clause}")
        yield from methods

    def implemented(self, impl: Json) -> str:
        """The bound that an `impl` block satisfies, with its associated types."""
        if self.crate.definition(impl["trait"]["id"]).endswith("::de::Deserialize"):
            self.imports["DeserializeOwned"] = "serde::de::DeserializeOwned"
            return "DeserializeOwned"
        types = (
            f"{item['name']} = {self.type(item['inner']['assoc_type']['type'])}"
            for item in self.crate.items(impl["items"])
            if "assoc_type" in item["inner"]
        )
        return self.path(impl["trait"], types)

    def named(self, ids: list[int]) -> Iterator[tuple[str, str, Json]]:
        for item in self.crate.items(ids):
            yield identifier(item["name"]), *tagged(item["inner"])

    def associated(self, owner: str, ids: list[int], generics: Json) -> Iterator[str]:
        owner = owner if "<" in owner[1:] or " as " in owner else owner.strip("<>")
        for name, kind, inner in self.named(ids):
            if kind == "function":
                yield from self.function(f"{owner}::{name}", inner, generics)
            elif kind == "assoc_const" and " as " not in owner:
                yield call("constant", f"{owner}::{name}: {self.type(inner['type'])}")

    def function(self, path: str, function: Json, *outer: Json) -> Iterator[str]:
        try:
            signature = self.signature(path, function, *outer)
        except Unnameable as cause:
            print(f"{path}: only its name is checked, as {cause} has no path", file=sys.stderr)
            yield call("exists", path)
        else:
            yield call("function", signature)

    def signature(self, path: str, function: Json, *outer: Json) -> str:
        scopes = (*outer, function["generics"])
        parameters = self.parameters(*scopes)
        inputs = [
            (name if re.fullmatch(r"[a-z]\w*", name) else f"argument{place}", self.type(type_))
            for place, (name, type_) in enumerate(function["sig"]["inputs"])
        ]
        output = function["sig"]["output"]
        result = self.type(output) if output else ""
        if inputs and inputs[0][0] == "self":
            # A free function has no `self` for its result to borrow from, so name that lifetime.
            receiver = inputs[0][1]
            if output and re.match(r"&[^']", receiver):
                self.elided = "'this"
                result = self.type(output)
                self.elided = None
                if "'this" in result:
                    parameters.insert(0, "'this")
                    receiver = f"&'this {receiver[1:]}"
            inputs[0] = ("this", receiver)
        own = (each.split(":")[0] for each in self.parameters(function["generics"]))
        header = function["header"]
        return "".join(
            [
                "async " * header["is_async"] + "const " * header["is_const"],
                listed("@[", parameters, "] "),
                path + listed("::<", (each for each in own if not each.startswith("'")), ">"),
                f" => ({', '.join(f'{name}: {type_}' for name, type_ in inputs)})",
                listed(" -> ", [result], ""),
                listed(" where [", self.predicates(*scopes), "]"),
            ]
        )

    def trait(self, path: str, trait: Json) -> Iterator[str]:
        supertraits = self.bounds(trait["bounds"])
        required = " ".join(
            self.required(name, kind, inner)
            for name, kind, inner in self.named(trait["items"])
            if not (inner.get("has_body") or inner.get("value"))
        )
        impls = self.crate.items(trait["implementations"])
        if not any("generic" in impl["inner"]["impl"]["for"] for impl in impls):
            yield call("implementable", f"{path}: [{supertraits}] {{ {required} }}")
        if supertraits:
            yield call("implements", f"@[This: {path}] This: [{supertraits}]")
        self.this = "This"
        this = {"type": {"bounds": [], "is_synthetic": False}}
        scope = {"params": [{"name": f"This: {path}", "kind": this}], "where_predicates": []}
        yield from self.associated(f"<This as {path}>", trait["items"], scope)

    def required(self, name: str, kind: str, item: Json) -> str:
        """A trait's item as an implementation would have it."""
        if kind == "assoc_const":
            return f"const {name}: {self.type(item['type'])} = unreachable!();"
        if kind != "function":
            raise NotImplementedError(f"a trait with an item of kind {kind}")
        inputs = ", ".join(
            f"{'self' if each == 'self' else '_'}: {self.type(type_)}"
            for each, type_ in item["sig"]["inputs"]
        )
        output = self.type(item["sig"]["output"] or {"tuple": []})
        body = BODIES.get(output.split("<")[0], "unreachable!()")
        generics = listed("<", self.parameters(item["generics"]), ">")
        clause = listed(" where ", self.predicates(item["generics"]), "")
        qualifier = "async " * item["header"]["is_async"]
        return f"{qualifier}fn {name}{generics}({inputs}) -> {output}{clause} {{ {body} }}"


def identifier(name: str) -> str:
    return f"r#{name}" if name in {"match", "move", "ref", "type", "use"} else name


def call(macro: str, content: str) -> str:
    """A macro call within 100 columns. rustfmt leaves those with braces alone."""
    line = f"{macro}! {{ {content} }}\n"
    if len(line) <= 101:
        return line
    # Keep each name on the line of its type.
    lines = textwrap.wrap(
        content.replace(": ", ":\0"), 96, break_long_words=False, break_on_hyphens=False
    )
    body = "".join(f"    {each}\n" for each in lines).replace("\0", " ")
    return f"{macro}! {{\n{body}}}\n"


def document(commit: str) -> Path:
    """Runs rustdoc on a copy of the commit, and returns the directory of its JSON files."""
    target = ROOT / "target" / "released"
    archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
    packages = [f"--package={crate.replace('_', '-')}" for crate in CRATES]
    variables = {
        "CARGO_TARGET_DIR": str(target),
        "RUSTC_BOOTSTRAP": ",".join(CRATES),
        "RUSTDOCFLAGS": "-Z unstable-options --output-format json",
    }
    with tempfile.TemporaryDirectory() as copy:
        subprocess.run(["tar", "--extract", "--touch"], input=archive, cwd=copy, check=True)
        command = ["cargo", "doc", "--locked", "--no-deps", "--lib", *packages]
        subprocess.run(command, cwd=copy, env=os.environ | variables, check=True)
    return target / "doc"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", help="the released commit or tag")
    parser.add_argument("--json", type=Path, help="a directory with that commit's rustdoc JSON")
    options = parser.parse_args()

    directory = options.json or document(options.commit)
    crates = [Crate(name, directory) for name in CRATES]
    released: dict[str, str] = {}
    for crate in crates:
        for path, id_ in crate.exports():
            if crate.items([id_]):
                released.setdefault(crate.definition(id_), path)
    for crate in crates:
        file = HERE / "src" / f"{CRATES[crate.name]}.rs"
        file.write_text(Checks(crate, released).module(options.commit))
        subprocess.run(["rustfmt", "--edition=2024", file], check=True)


if __name__ == "__main__":
    main()
