//! One file of a crate, and the functions in it that get the attribute.

use std::{
    fs,
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use anyhow::Result;
use proc_macro2::Span;
use syn::{
    Block, ReturnType, Signature, Type, Visibility,
    spanned::Spanned,
    visit::{self, Visit},
};

use crate::cargo::Diagnostic;

pub struct Source {
    /// The path within the crate.
    pub path: PathBuf,
    text: String,
    /// In the order of the text.
    functions: Vec<Function>,
}

struct Function {
    name: String,
    /// The byte before which the attribute goes. It adds no line, so warnings keep their places.
    offset: usize,
    lines: RangeInclusive<usize>,
    is_annotated: bool,
}

impl Source {
    pub fn all_in(root: &Path) -> Result<Vec<Self>> {
        let (mut sources, mut pending) = (Vec::new(), vec![PathBuf::from("src")]);
        while let Some(path) = pending.pop() {
            if root.join(&path).is_dir() && !path.ends_with("bin") {
                for entry in fs::read_dir(root.join(&path))? {
                    pending.push(path.join(entry?.file_name()));
                }
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let text = fs::read_to_string(root.join(&path))?;
                let mut source = Self { path, text, functions: Vec::new() };
                source.visit_file(&syn::parse_file(&source.text)?);
                sources.push(source);
            }
        }
        Ok(sources)
    }

    pub fn annotated(&self) -> usize {
        self.functions.iter().filter(|function| function.is_annotated).count()
    }

    /// Forgets the functions that have no error on their first line.
    pub fn keep_those_with(&mut self, errors: &[Diagnostic]) {
        let has_error = |line| errors.iter().any(|error| self.path == Path::new(&error.file) && error.line == line);
        self.functions.retain(|function| has_error(*function.lines.start()));
    }

    /// Takes the attribute off the innermost function at `line`. Gives its name, unless it was off already.
    pub fn refuse_at(&mut self, line: usize) -> Option<&str> {
        let function = self.functions.iter_mut().rfind(|function| function.lines.contains(&line))?;
        std::mem::take(&mut function.is_annotated).then_some(&function.name)
    }

    pub fn write(&self, root: &Path, attribute: &str) -> Result<()> {
        let mut text = self.text.clone();
        for function in self.functions.iter().rev().filter(|function| function.is_annotated) {
            text.insert_str(function.offset, attribute);
        }
        Ok(fs::write(root.join(&self.path), text)?)
    }

    fn add(&mut self, vis: &Visibility, sig: &Signature, body: &Block) {
        let ReturnType::Type(_, output) = &sig.output else { return };
        let Type::Path(output) = &**output else { return };
        if sig.ident != "fmt" && output.path.segments.last().is_some_and(|name| name.ident == "Result") {
            let start: Span = if matches!(vis, Visibility::Inherited) { sig.span() } else { vis.span() };
            let (offset, lines) = (start.byte_range().start, start.start().line..=body.span().end().line);
            self.functions.push(Function { name: sig.ident.to_string(), offset, lines, is_annotated: true });
        }
    }
}

impl Visit<'_> for Source {
    fn visit_item_fn(&mut self, function: &syn::ItemFn) {
        self.add(&function.vis, &function.sig, &function.block);
        visit::visit_item_fn(self, function);
    }

    fn visit_impl_item_fn(&mut self, method: &syn::ImplItemFn) {
        self.add(&method.vis, &method.sig, &method.block);
        visit::visit_impl_item_fn(self, method);
    }

    fn visit_trait_item_fn(&mut self, method: &syn::TraitItemFn) {
        method.default.iter().for_each(|body| self.add(&Visibility::Inherited, &method.sig, body));
    }
}
