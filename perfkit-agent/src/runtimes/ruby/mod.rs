//! CRuby 3.1 to 4.0.

mod lines;
mod objects;
mod offsets;

use std::ops::Range;
use std::sync::Arc;

use objects::Objects;
use perfkit_common::runtimes::ruby::{
    self, ENTRY_DEFINITION, ENTRY_OWNER, INTERNAL_TYPE, ISEQ, Layout,
};
use perfkit_common::runtimes::{CodeRef, Evaluator, Extent, Layouts, Memory, Runtime as _, kind};

use super::code::{Function, Language};
use super::{Code, Execution, LiveMemory, Refusal, Runtime, Wanted};
use crate::binaries::Binary;

const LANGUAGE: &Language = &Language::new("[ruby]", "ruby");
/// `rb_iseq_eval` calls only a few functions.
const MAX_CANDIDATES: usize = 16;
/// `vm_exec_core` has all the instructions, and is several times this size.
const MIN_CORE_BYTES: u64 = 8192;
/// `VM_METHOD_TYPE_ISEQ`, in the low bits of a definition.
const DEFINED_BY_DEF: u64 = 0;

/// What a file tells, with its own addresses.
#[derive(Clone, Copy)]
struct Build {
    /// As 304 for 3.4.
    version: u32,
    layout: Layout,
    /// `rb_cObject`, and a class that is made long after it.
    object: u64,
    late_class: u64,
    /// `ruby_current_vm_ptr`, where that is exported.
    machine: u64,
    /// Where the table of symbols may be.
    data: Extent,
}

struct Ruby {
    /// Or else what describes the build that is not known.
    build: Result<Build, String>,
    objects: Option<Objects>,
}

pub fn recognise(binary: &Binary, _: &Wanted) -> Option<Box<dyn Runtime>> {
    let names = [
        "ruby_api_version",
        "rb_iseq_eval",
        "rb_vm_exec",
        "rb_cObject",
        "rb_cRational",
        "ruby_current_vm_ptr",
    ];
    let [version, eval, exec, object, late_class, machine] =
        binary.symbols(&names, false).try_into().ok()?;
    let version = version?.start;
    let [major, minor] =
        [0, 4].map(|at| binary.integer(version.wrapping_add(at)).unwrap_or(0) as u8);
    let version = u32::from(major) * 100 + u32::from(minor);
    let build = || {
        let &(_, offsets) = offsets::VERSIONS.iter().find(|it| it.0 == version)?;
        let candidates =
            exec.map_or_else(|| Some(binary.calls(eval?.start).callees), |it| Some(vec![it]));
        let (_, start, len) = binary.elf().code().max_by_key(|&(.., len)| len)?;
        let data = binary.elf().section(".data")?;
        Some(Build {
            version,
            layout: Layout {
                evaluator: evaluator(binary, candidates?)?,
                text: Extent { start, len },
                offsets,
            },
            object: object?.start,
            late_class: late_class?.start,
            machine: machine.map_or(0, |it| it.start),
            data: Extent { start: data.address, len: data.size },
        })
    };
    Some(Box::new(Ruby { build: build().ok_or_else(|| format!("{major}.{minor}")), objects: None }))
}

/// Since 3.3 `vm_exec` is not exported. It is the candidate that calls the largest function.
fn evaluator(binary: &Binary, candidates: Vec<Range<u64>>) -> Option<Evaluator> {
    let pairs = candidates.into_iter().take(MAX_CANDIDATES).flat_map(|exec| {
        let callees = binary.calls(exec.start).callees.into_iter();
        callees.map(move |core| (Extent::from(exec.clone()), Extent::from(core)))
    });
    let (hot, inner) =
        pairs.max_by_key(|(_, core)| core.len).filter(|(_, core)| core.len >= MIN_CORE_BYTES)?;
    let cold = binary.cold_part(hot.start).unwrap_or_default().into();
    Some(Evaluator { hot, cold, inner, is_called_late: 1 })
}

impl Runtime for Ruby {
    fn execution(&self) -> Execution {
        Execution::Interpreted
    }

    fn afresh(&self) -> Box<dyn Runtime> {
        Box::new(Self { build: self.build.clone(), objects: None })
    }

    /// The offsets count only if they lead to the names of the class `Object` and of a symbol.
    fn attach(
        &mut self,
        memory: &mut LiveMemory,
        bias: u64,
        layouts: &mut Layouts,
    ) -> Result<(), Refusal> {
        let notice = |build: &str| {
            format!("a Ruby ({build}) shows only native frames: perfkit knows CRuby 3.1 to 4.0")
        };
        let Build { version, layout, object, late_class, machine, mut data } =
            *self.build.as_ref().map_err(|it| Refusal::Unsupported(notice(it)))?;
        let [object, late_class, machine] =
            [object, late_class, machine].map(|it| memory.peek(it.wrapping_add(bias)));
        // The class is also missing once Ruby has freed its heap, at its end.
        if memory.peek(late_class) == 0 {
            return Err(Refusal::Starting);
        }
        data.relocate(bias);
        let objects = Objects::find(version, layout.offsets, data, machine, memory);
        let objects =
            objects.filter(|it| it.class_path(object, memory).as_deref() == Some("Object"));
        self.objects = Some(objects.ok_or_else(|| {
            let build = format!("an unusual build of {}.{}", version / 100, version % 100);
            Refusal::Unexpected(notice(&build))
        })?);
        layouts.ruby = layout;
        layouts.ruby.relocate(bias);
        Ok(())
    }

    fn identify(
        &self,
        memory: &mut LiveMemory,
        layouts: &Layouts,
        code: CodeRef,
    ) -> Option<CodeRef> {
        (code.kind == kind::RUBY).then(|| ruby::identify(layouts, code.address, code.owner, memory))
    }

    /// The names are those of Ruby 3.4's backtraces.
    fn read(&mut self, memory: &mut LiveMemory, layouts: &Layouts, code: CodeRef) -> Option<Code> {
        let (objects, at) = (self.objects.as_ref()?, &layouts.ruby.offsets);
        let (iseq, method) = (code.address, code.owner);
        let (definition, owner) =
            (memory.field(method, ENTRY_DEFINITION), memory.field(method, ENTRY_OWNER));
        let mut owner = objects.qualifier(owner, memory).unwrap_or_default();
        if iseq == 0 {
            let id = memory.field(definition, at.definition_name);
            let name = (owner + &objects.symbol(id, memory)?).into();
            return Some(Code::of_lines(
                LANGUAGE,
                Arc::new(Function { name, ..Function::default() }),
                [],
            ));
        }
        if memory.peek(iseq) & INTERNAL_TYPE != ISEQ {
            return None;
        }
        if memory.peek(definition) & 15 != DEFINED_BY_DEF {
            owner.clear();
        }
        let body = memory.field(iseq, at.iseq_body);
        let [label, base, path] =
            [at.body_label, at.body_base_label, at.body_path].map(|it| memory.field(body, it));
        let (label, base) = (objects.string(label, memory)?, objects.string(base, memory)?);
        let mut label = &*label;
        while let Some(("rescue" | "ensure", rest)) = label.split_once(" in ") {
            label = rest;
        }
        let name = label
            .strip_suffix(&base)
            .map_or_else(|| label.into(), |block| format!("{block}{owner}{base}"));
        let function = Function { name: name.into(), file: objects.path(path, memory)?.into() };
        let first_line =
            memory.field(body, at.body_first_line) as u32 >> u32::from(objects.has_tagged_lines());
        Some(Code::of_lines(
            LANGUAGE,
            Arc::new(function),
            lines::read(at, body, first_line, memory)?,
        ))
    }
}

#[cfg(any(test, feature = "fuzz"))]
pub fn imagined(seed: u64, layouts: &mut Layouts) -> Box<dyn Runtime> {
    let (version, offsets) = offsets::VERSIONS[seed as usize % offsets::VERSIONS.len()];
    layouts.ruby.offsets = offsets;
    Box::new(Ruby {
        build: Err(String::new()),
        objects: Some(Objects::imagined(version, offsets, seed % 128)),
    })
}
