//! What each parameter means, read from its syntax.

use syn::visit::{self, Visit};
use syn::{Attribute, Error, FnArg, GenericArgument, Pat, PathArguments, Type, TypeReference};

use crate::options::Form;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// `&`
    Read,
    /// `&mut`
    Update,
    /// `#[out] &mut`
    Out,
}

/// Each variant that carries a type carries the element's.
pub enum Role {
    /// `T`, and every parameter of a helper.
    Value,
    /// `Item`
    Item,
    /// `Group`, in a group kernel.
    Group,
    /// `&str`
    Text,
    /// `&[T]`, and in a task `&mut [T]`.
    Slice(Type, Access),
    /// `&T` or `&mut T`, per item.
    Element(Type, Access),
    /// `#[row] &[T]` or `#[row] &mut [T]`
    Row(Type, Access),
    /// `&T` in a task, `#[shared] &T` in `parallel`.
    Shared(Type),
    /// `&mut T` in a task.
    Exclusive(Type),
    /// `#[fold] &mut T`, in `parallel`.
    Fold(Type),
    /// `Scatter<T>`
    Scatter(Type),
    /// `Tally<T>`
    Tally(Type),
    /// `&[AtomicU32]` and its kin; the type is the atomic one.
    Atomics(Type),
}

impl Role {
    /// The type of the elements in memory, as the body sees them.
    pub fn element(&self) -> Option<&Type> {
        match self {
            Self::Slice(element, _) | Self::Element(element, _) | Self::Row(element, _) => {
                Some(element)
            }
            Self::Scatter(element) | Self::Tally(element) | Self::Atomics(element) => Some(element),
            Self::Value | Self::Item | Self::Group | Self::Text => None,
            Self::Shared(_) | Self::Exclusive(_) | Self::Fold(_) => None,
        }
    }
}

pub struct Param {
    pub pat: Pat,
    /// The type as written.
    pub ty: Type,
    pub role: Role,
}

/// The attributes that a parameter may carry.
#[derive(Default)]
struct Marks {
    out: Option<Attribute>,
    row: Option<Attribute>,
    shared: Option<Attribute>,
    fold: Option<Attribute>,
}

impl Param {
    pub fn parse(input: FnArg, form: Form) -> syn::Result<Self> {
        let FnArg::Typed(input) = input else {
            let message = "`#[offload]` goes on a free function; pass what it needs of `self`";
            return Err(Error::new_spanned(input, message));
        };
        let mut marks = Marks::default();
        for attr in input.attrs {
            let mark = match attr.path().get_ident().map(ToString::to_string).as_deref() {
                Some("out") => &mut marks.out,
                Some("row") => &mut marks.row,
                Some("shared") => &mut marks.shared,
                Some("fold") => &mut marks.fold,
                _ => return refuse(attr, "expected `#[out]`, `#[row]`, `#[shared]` or `#[fold]`"),
            };
            *mark = Some(attr);
        }
        let role = match form {
            Form::Helper => Role::Value,
            _ => classify(&input.ty, form, &mut marks)?,
        };
        marks.refuse_unused()?;
        if let Some(element) = role.element() {
            let message = "the elements outlive the call, so they cannot borrow; take owned ones, \
                           such as `String`s, or take the whole and a `&Range<usize>`, given `ops::ranges_of(..)`";
            owned(element, message)?;
        }
        Ok(Self { pat: *input.pat, ty: *input.ty, role })
    }
}

impl Marks {
    fn refuse_unused(self) -> syn::Result<()> {
        let unused = [
            (self.out, "`#[out]` goes on a `&mut` parameter"),
            (self.row, "`#[row]` goes on a slice parameter of a `kernel` or `parallel` function"),
            (self.shared, "`#[shared]` goes on a `&T` parameter of a `parallel` function"),
            (self.fold, "`#[fold]` goes on a `&mut T` parameter of a `parallel` function"),
        ];
        unused
            .into_iter()
            .try_for_each(|(mark, message)| mark.map_or(Ok(()), |m| refuse(m, message)))
    }
}

/// Takes from `marks` each one that applies.
fn classify(ty: &Type, form: Form, marks: &mut Marks) -> syn::Result<Role> {
    let per_item = form != Form::Task;
    let Type::Reference(reference) = ungrouped(ty) else {
        return classify_value(ty, per_item);
    };
    if is_static(reference) && form != Form::Kernel {
        return Ok(Role::Value);
    }
    let access = match reference.mutability {
        None => Access::Read,
        Some(_) if marks.out.take().is_some() => Access::Out,
        Some(_) => Access::Update,
    };
    match (ungrouped(&reference.elem), access) {
        (shared, Access::Read) if form == Form::Parallel && marks.shared.take().is_some() => {
            Ok(Role::Shared(shared.clone()))
        }
        (folded, Access::Update) if form == Form::Parallel && marks.fold.take().is_some() => {
            owned(folded, "the result outlives the arguments, so it cannot borrow")?;
            Ok(Role::Fold(folded.clone()))
        }
        (Type::Slice(slice), _) if per_item && marks.row.take().is_some() => {
            Ok(Role::Row((*slice.elem).clone(), access))
        }
        (Type::Slice(slice), Access::Read) if is_atomic(&slice.elem) => {
            Ok(Role::Atomics((*slice.elem).clone()))
        }
        (Type::Slice(_), Access::Update | Access::Out) if per_item => refuse(
            ty,
            "every item would write this slice at once; take `&mut T` for the item's own element, \
             `#[row] &mut [T]` for its row, or a `Scatter<T>`",
        ),
        (Type::Slice(slice), _) => Ok(Role::Slice((*slice.elem).clone(), access)),
        (text, _) if last_segment(text).is_some_and(|name| name.ident == "str") => match form {
            Form::Kernel => refuse(ty, "a kernel has no strings; take `&[u8]`, or use `parallel`"),
            _ if access != Access::Read => refuse(ty, "take a `String` by value and return it"),
            _ => Ok(Role::Text),
        },
        (shared, Access::Read) if !per_item => Ok(Role::Shared(shared.clone())),
        (resident, Access::Update) if !per_item => Ok(Role::Exclusive(resident.clone())),
        _ if !per_item => {
            refuse(ty, "in a task `#[out]` goes on a slice; return a new value, and `.keep()` it")
        }
        (element, _) => Ok(Role::Element(element.clone(), access)),
    }
}

fn classify_value(ty: &Type, per_item: bool) -> syn::Result<Role> {
    if let Type::ImplTrait(_) = ungrouped(ty) {
        return refuse(ty, "name this type with a generic parameter, as in `fn f<T: Trait>(x: T)`");
    }
    let Some(segment) = last_segment(ty).filter(|_| per_item) else {
        return owned(ty, "this value outlives the call, so it cannot borrow; take an owned one")
            .map(|()| Role::Value);
    };
    let element = match &segment.arguments {
        PathArguments::AngleBracketed(list) => list.args.iter().find_map(|arg| match arg {
            GenericArgument::Type(element) => Some(element.clone()),
            _ => None,
        }),
        _ => None,
    };
    Ok(match (segment.ident.to_string().as_str(), element) {
        ("Item", None) => Role::Item,
        ("Group", None) => Role::Group,
        ("Scatter", Some(element)) => Role::Scatter(element),
        ("Tally", Some(element)) => Role::Tally(element),
        _ => Role::Value,
    })
}

/// Refuses a type with a reference in it that is not `'static`.
pub fn owned(ty: &Type, message: &str) -> syn::Result<()> {
    struct Borrow<'a>(Option<&'a TypeReference>);

    impl<'a> Visit<'a> for Borrow<'a> {
        fn visit_type(&mut self, ty: &'a Type) {
            match ty {
                Type::Reference(it) if !is_static(it) => self.0 = Some(it),
                // Only these hold what they name. A function type's references are its own.
                Type::Path(_)
                | Type::Tuple(_)
                | Type::Array(_)
                | Type::Group(_)
                | Type::Paren(_) => {
                    visit::visit_type(self, ty);
                }
                _ => {}
            }
        }
    }

    let mut borrow = Borrow(None);
    borrow.visit_type(ty);
    borrow.0.map_or(Ok(()), |reference| refuse(reference, message))
}

fn is_static(reference: &TypeReference) -> bool {
    reference.lifetime.as_ref().is_some_and(|it| it.ident == "static")
}

/// Looks through parentheses and the invisible groups that `macro_rules!` leaves.
pub fn ungrouped(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => ungrouped(&group.elem),
        Type::Paren(paren) => ungrouped(&paren.elem),
        _ => ty,
    }
}

pub fn last_segment(ty: &Type) -> Option<&syn::PathSegment> {
    match ungrouped(ty) {
        Type::Path(path) => path.path.segments.last(),
        _ => None,
    }
}

fn is_atomic(ty: &Type) -> bool {
    const ATOMICS: [&str; 4] = ["AtomicU32", "AtomicI32", "AtomicU64", "AtomicI64"];
    last_segment(ty).is_some_and(|name| ATOMICS.iter().any(|atomic| name.ident == atomic))
}

fn refuse<T>(tokens: impl quote::ToTokens, message: &str) -> syn::Result<T> {
    Err(Error::new_spanned(tokens, message))
}

/// Whether a per-item function's parameter is one that the caller does not pass.
pub fn is_supplied_by_device(input: &syn::PatType) -> bool {
    input.attrs.iter().any(|attr| attr.path().is_ident("fold"))
        || matches!(classify_value(&input.ty, true), Ok(Role::Item | Role::Group))
}
