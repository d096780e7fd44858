//! Several per-item kernels as one, whose item runs that item of each in turn.
//!
//! Each *stage* is a block of the new body. An element is loaded once, goes from stage to stage
//! in variables, and is stored once. A fault leaves only its own stage, for a report of its own.

use super::renumber::Renumbering;
use crate::kernel::ir::{
    Access, Constant, Field, Kernel, Label, Op, Param, Place, Reduction, Role, Scalar, Stmt, Value,
    Variable, VariableId,
};

/// Only the last may be a reduction, and all agree on `fast_math`.
pub(crate) struct Stage<'a> {
    pub kernel: &'a Kernel,
    /// For each of its parameters, the chain's. Those are numbered as they first appear. Stages
    /// share one only where [`may_share`] allows.
    pub params: &'a [usize],
}

pub(crate) fn may_share(one: &Param, other: &Param) -> bool {
    let is_alike = matches!(
        (one.role, other.role),
        (Role::Element(_), Role::Element(_))
            | (Role::Row(_), Role::Row(_))
            | (Role::Slice, Role::Slice)
    );
    is_alike && one.layout == other.layout
}

/// Stage `n` is the block labelled `n`, and the sites are those of the stages, in order.
pub(crate) fn chain(stages: &[Stage]) -> Kernel {
    let mut whole = Kernel::empty("chain", params(stages), None, stages[0].kernel.fast_math);
    let elements: Vec<_> = (0..whole.params.len()).map(|at| load(&mut whole, at)).collect();
    let mut labels = stages.len();
    for (number, stage) in stages.iter().enumerate() {
        let mut renumbering = Renumbering::within(&mut whole, stage, &elements, &mut labels);
        let mut body = renumbering.statements(&stage.kernel.body);
        let reduction = stage.kernel.reduction.as_ref().map(|it| renumbering.reduction(it));
        let mut result = Vec::new();
        for (&item, &identity) in reduction.iter().flat_map(|it| it.item.iter().zip(&it.identity)) {
            let start = constant(&mut whole, identity);
            result.push(variable(&mut whole, "result", start));
            body.push(Stmt::Set(result[result.len() - 1], item));
        }
        whole.body.push(Stmt::Block(Label(number), body));
        let item = get(&mut whole, &result);
        whole.reduction = reduction.map(|reduction| Reduction { item, ..reduction });
    }
    for (param, places) in elements.iter().enumerate() {
        if matches!(whole.params[param].role, Role::Element(Access::Update | Access::Out)) {
            let fields = get(&mut whole, places);
            whole.body.push(Stmt::Output { param, fields });
        }
    }
    whole
}

fn params(stages: &[Stage]) -> Vec<Param> {
    let mut all = Vec::<Param>::new();
    for (param, &at) in stages.iter().flat_map(|it| it.kernel.params.iter().zip(it.params)) {
        match (all.get_mut(at).map(|known| &mut known.role), param.role) {
            (None, _) => all.push(param.clone()),
            (
                Some(Role::Element(first @ Access::Read) | Role::Row(first @ Access::Read)),
                Role::Element(later) | Role::Row(later),
            ) if later != Access::Read => *first = Access::Update,
            _ => {}
        }
    }
    all
}

/// A variable for each field of the item's element, if the parameter has one for each item.
fn load(whole: &mut Kernel, param: usize) -> Vec<Place> {
    let Param { name, role: Role::Element(access), layout } = whole.params[param].clone() else {
        return Vec::new();
    };
    let fields = layout.fields.iter().enumerate().map(|(field, &Field { ty, .. })| {
        let start = match access {
            Access::Out => constant(whole, Constant::new(ty, 0)),
            _ => define(whole, ty, Op::Element { param, field }),
        };
        variable(whole, name, start)
    });
    fields.collect()
}

fn define(whole: &mut Kernel, ty: Scalar, op: Op) -> Value {
    let value = Value(whole.values.len());
    whole.values.push(ty);
    whole.body.push(Stmt::Let(value, op));
    value
}

fn constant(whole: &mut Kernel, constant: Constant) -> Value {
    define(whole, constant.ty(), Op::Constant(constant))
}

fn variable(whole: &mut Kernel, name: &'static str, start: Value) -> Place {
    let place = Place { variable: VariableId(whole.variables.len()), index: None };
    whole.variables.push(Variable { name, ty: whole.type_of(start), len: None });
    whole.body.extend([Stmt::Declare(place.variable), Stmt::Set(place, start)]);
    place
}

fn get(whole: &mut Kernel, places: &[Place]) -> Vec<Value> {
    let get = |place: &Place| define(whole, whole.variables[place.variable.0].ty, Op::Get(*place));
    places.iter().map(get).collect()
}
