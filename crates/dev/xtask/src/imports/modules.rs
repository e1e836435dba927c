//! Reads a crate's modules, and follows each path in them to the file that defines its item.
//!
//! A re-export is followed, but is no import itself. Test code and `renamed.rs` are left out.
//! Without types, a method call cannot be followed, nor a path inside a string.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use proc_macro2::{TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Ident, Item, UseTree};

/// One file's use of an item that another defines. Files are relative to `src`.
#[derive(Clone)]
pub struct Import {
    pub from: PathBuf,
    pub line: usize,
    pub to: PathBuf,
    pub item: String,
}

/// Each module by its path below the crate's root.
pub struct Modules(BTreeMap<Vec<String>, Module>);

#[derive(Default)]
struct Module {
    file: PathBuf,
    items: BTreeSet<String>,
    /// The capitalised words in macro calls among the items, and in `#[kube]` attributes.
    in_macros: BTreeSet<String>,
    /// What each `use` brings into scope, and from which path.
    aliases: Vec<(String, Vec<String>)>,
    globs: Vec<Vec<String>>,
    /// Every path that the code names, with its line.
    paths: Vec<(Vec<String>, usize)>,
    variables: BTreeSet<String>,
}

enum Target {
    Module(Vec<String>),
    Item { module: Vec<String>, name: String },
}

/// The names that are being looked up, each with its module. Globs may lead in a circle.
type Trail = Vec<(Vec<String>, String)>;

impl Modules {
    pub fn read(source: &Path) -> Result<Self> {
        let mut modules = Self(BTreeMap::new());
        modules.read_file(source, Vec::new(), "lib.rs".into())?;
        Ok(modules)
    }

    fn read_file(&mut self, source: &Path, path: Vec<String>, file: PathBuf) -> Result<()> {
        let full = source.join(&file);
        let name = || format!("cannot read {}", full.display());
        let text = std::fs::read_to_string(&full).with_context(name)?;
        let parsed = syn::parse_file(&text).with_context(name)?;
        if is_test(&parsed.attrs) {
            return Ok(());
        }
        self.add(source, path, file, &parsed.items)
    }

    fn add(
        &mut self,
        source: &Path,
        path: Vec<String>,
        file: PathBuf,
        items: &[Item],
    ) -> Result<()> {
        let mut module = Module {
            file,
            ..Module::default()
        };
        for item in items.iter().filter(|item| !is_test(header(item).0)) {
            let Item::Mod(child) = item else {
                module.items.extend(header(item).1.map(Ident::to_string));
                module.in_macros.extend(words_in_macros(item));
                module.visit_item(item);
                continue;
            };
            let path = [path.clone(), vec![child.ident.to_string()]].concat();
            let folder: PathBuf = path.iter().collect();
            match &child.content {
                _ if child.ident == "renamed" => {}
                Some((_, items)) => self.add(source, path, module.file.clone(), items)?,
                None if source.join(&folder).join("mod.rs").exists() => {
                    self.read_file(source, path, folder.join("mod.rs"))?;
                }
                None => self.read_file(source, path, folder.with_extension("rs"))?,
            }
        }
        self.0.insert(path, module);
        Ok(())
    }

    /// Each file's first use of each item of another file.
    pub fn imports(&self) -> Vec<Import> {
        let mut seen = BTreeSet::new();
        let mut imports = Vec::new();
        for (here, module) in &self.0 {
            for (path, line) in &module.paths {
                if matches!(&path[..], [name] if module.variables.contains(name)) {
                    continue;
                }
                let target = self.resolve(here, path, false, &mut Trail::new());
                let Some(Target::Item { module: home, name }) = target else {
                    continue;
                };
                let to = &self.0[&home].file;
                let item = [home, vec![name]].concat().join("::");
                if *to != module.file && seen.insert((&module.file, item.clone())) {
                    imports.push(Import {
                        from: module.file.clone(),
                        line: *line,
                        to: to.clone(),
                        item,
                    });
                }
            }
        }
        imports
    }

    /// Follows a path from a module as far as its first item. `None` if it leaves the crate.
    ///
    /// A module and a function may share a name. A name that `is_prefix` means the module.
    fn resolve(
        &self,
        from: &[String],
        path: &[String],
        is_prefix: bool,
        trail: &mut Trail,
    ) -> Option<Target> {
        let mut here = from.to_vec();
        for (index, segment) in path.iter().enumerate() {
            match segment.as_str() {
                "crate" => here.clear(),
                "super" => drop(here.pop()),
                "self" => {}
                name => match self.find(&here, name, is_prefix || index + 1 < path.len(), trail)? {
                    Target::Module(module) => here = module,
                    item => return Some(item),
                },
            }
        }
        Some(Target::Module(here))
    }

    fn find(
        &self,
        here: &[String],
        name: &str,
        is_prefix: bool,
        trail: &mut Trail,
    ) -> Option<Target> {
        let module = self.0.get(here)?;
        let child = [here, &[name.to_owned()]].concat();
        let child = self.0.contains_key(&child).then_some(Target::Module(child));
        let step = (here.to_vec(), name.to_owned());
        if (is_prefix && child.is_some()) || trail.contains(&step) {
            return child;
        }
        // Only a type or a trait can stand before `::`.
        let fits = !is_prefix || name.starts_with(char::is_uppercase);
        if fits && (module.items.contains(name) || module.generated(name)) {
            let (module, name) = step;
            return Some(Target::Item { module, name });
        }
        trail.push(step);
        let found = match module.aliases.iter().find(|(alias, _)| alias == name) {
            Some((_, path)) => self.resolve(here, path, is_prefix, trail),
            None => module.globs.iter().find_map(|glob| {
                match self.resolve(here, glob, true, trail)? {
                    Target::Module(other) => self.find(&other, name, is_prefix, trail),
                    Target::Item { .. } => None,
                }
            }),
        };
        trail.pop();
        found.or(child)
    }
}

impl Module {
    /// Whether a macro seems to define this type here. Its expansion is not known.
    fn generated(&self, name: &str) -> bool {
        self.in_macros.contains(name) && self.aliases.iter().all(|(alias, _)| alias != name)
    }

    fn add_use(&mut self, mut path: Vec<String>, tree: &UseTree, is_import: bool) {
        let (name, alias) = match tree {
            UseTree::Path(branch) => {
                path.push(branch.ident.to_string());
                return self.add_use(path, &branch.tree, is_import);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(path.clone(), tree, is_import);
                }
                return;
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
        };
        let alias = match path.last() {
            Some(module) if alias == "self" => module.clone(),
            _ => alias.to_string(),
        };
        path.push(name.to_string());
        if is_import {
            self.paths.push((path.clone(), name.span().start().line));
        }
        self.aliases.push((alias, path));
    }

    fn add_path<'a>(&mut self, segments: impl IntoIterator<Item = &'a Ident>) {
        let mut segments = segments.into_iter().peekable();
        if let Some(line) = segments.peek().map(|first| first.span().start().line) {
            self.paths
                .push((segments.map(Ident::to_string).collect(), line));
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        if !is_test(header(item).0) {
            visit::visit_item(self, item);
        }
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if !is_test(&function.attrs) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        let is_private = matches!(item.vis, syn::Visibility::Inherited);
        self.add_use(Vec::new(), &item.tree, is_private);
    }

    fn visit_pat_ident(&mut self, pattern: &syn::PatIdent) {
        self.variables.insert(pattern.ident.to_string());
        visit::visit_pat_ident(self, pattern);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.add_path(path.segments.iter().map(|segment| &segment.ident));
        }
        visit::visit_path(self, path);
    }

    /// The arguments of a macro or an attribute, where only `a::b` is surely a path.
    fn visit_token_stream(&mut self, tokens: &TokenStream) {
        let tokens: Vec<_> = tokens.clone().into_iter().collect();
        let mut rest = &tokens[..];
        while let [first, tail @ ..] = rest {
            rest = tail;
            match first {
                TokenTree::Group(group) => self.visit_token_stream(&group.stream()),
                TokenTree::Ident(first) => {
                    let mut path = vec![first];
                    while let [
                        TokenTree::Punct(a),
                        TokenTree::Punct(b),
                        TokenTree::Ident(next),
                        tail @ ..,
                    ] = rest
                        && [a.as_char(), b.as_char()] == [':'; 2]
                    {
                        path.push(next);
                        rest = tail;
                    }
                    if path.len() > 1 {
                        self.add_path(path);
                    }
                }
                TokenTree::Punct(_) | TokenTree::Literal(_) => {}
            }
        }
    }
}

/// An item's attributes, and the name that it defines.
fn header(item: &Item) -> (&[Attribute], Option<&Ident>) {
    match item {
        Item::Const(item) => (&item.attrs, Some(&item.ident)),
        Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        Item::Impl(item) => (&item.attrs, None),
        Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        Item::Mod(item) => (&item.attrs, None),
        Item::Static(item) => (&item.attrs, Some(&item.ident)),
        Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        Item::Type(item) => (&item.attrs, Some(&item.ident)),
        Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

fn words_in_macros(item: &Item) -> Vec<String> {
    let lists = header(item)
        .0
        .iter()
        .flat_map(|each| each.meta.require_list());
    let kube = lists
        .filter(|list| list.path.is_ident("kube"))
        .map(|list| &list.tokens);
    let call = match item {
        Item::Macro(item) if item.ident.is_none() => Some(&item.mac.tokens),
        _ => None,
    };
    (kube.chain(call).cloned().flatten())
        .map(|token| token.to_string().trim_matches('"').to_owned())
        .filter(|word| word.starts_with(char::is_uppercase))
        .collect()
}

fn is_test(attributes: &[Attribute]) -> bool {
    let mut lists = attributes.iter().flat_map(|each| each.meta.require_list());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}
