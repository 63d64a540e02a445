//! The syntax tree. Long sums and `else if` chains are lists, so the tree is only as deep as the text is nested.

use std::cell::Cell;

use super::Span;
use super::infer::Inferred;
use super::lexer::Token;
use super::literal::Literal;
use crate::op::Op;
use crate::{ArrayKind, Effects, Location, Scalar};

pub(super) struct Item<'s> {
    pub name: Token<'s>,
    pub kind: ItemKind<'s>,
    pub origin: Option<Location>,
    /// The names that it uses, each with whether it is called or is a type.
    pub mentions: Vec<(&'s str, bool)>,
}

pub(super) enum ItemKind<'s> {
    Const { ty: Type<'s>, value: Expr<'s> },
    Struct(Vec<(Token<'s>, Type<'s>)>),
    Function { is_kernel: bool, params: Vec<(Token<'s>, Type<'s>)>, results: Vec<Type<'s>>, body: Body<'s> },
}

pub(super) enum Body<'s> {
    Block(Block<'s>),
    /// Its symbol in the bitcode.
    External(String, Effects),
}

pub(super) enum Type<'s> {
    /// A scalar, a vector or a struct.
    Named(Token<'s>),
    Fragment {
        element: Scalar,
        sides: Vec<Expr<'s>>,
        span: Span,
    },
    Array {
        mutable: bool,
        element: Token<'s>,
        dims: Vec<Expr<'s>>,
    },
}

pub(super) type Block<'s> = Vec<Statement<'s>>;

pub(super) struct Statement<'s> {
    pub span: Span,
    /// The place in a DSL's own source that it stands for.
    pub origin: Option<Location>,
    pub kind: StatementKind<'s>,
}

pub(super) enum StatementKind<'s> {
    /// `let` or `var`, of one name or several.
    Bind {
        assignable: bool,
        names: Vec<Token<'s>>,
        types: Option<Vec<Type<'s>>>,
        value: Expr<'s>,
    },
    Array {
        kind: ArrayKind,
        name: Token<'s>,
        element: Token<'s>,
        dims: Vec<Expr<'s>>,
    },
    Const {
        name: Token<'s>,
        ty: Type<'s>,
        value: Expr<'s>,
    },
    Assign {
        place: Expr<'s>,
        op: Option<Op>,
        value: Expr<'s>,
    },
    Call(Expr<'s>),
    If {
        arms: Vec<(Expr<'s>, Block<'s>)>,
        otherwise: Block<'s>,
    },
    Loop {
        label: Option<&'s str>,
        head: LoopHead<'s>,
        body: Block<'s>,
    },
    Jump {
        is_break: bool,
        label: Option<Token<'s>>,
    },
    Return(Option<Expr<'s>>),
    Block(Block<'s>),
}

pub(super) enum LoopHead<'s> {
    /// `while`, or `loop` if there is no condition.
    While(Option<Expr<'s>>),
    For {
        indices: Vec<Token<'s>>,
        ranges: Expr<'s>,
    },
    Parallel {
        indices: Vec<Token<'s>>,
        ranges: Expr<'s>,
        block: Option<Vec<Expr<'s>>>,
        grid: Option<Box<Expr<'s>>>,
    },
}

pub(super) struct Expr<'s> {
    pub kind: ExprKind<'s>,
    pub span: Span,
    pub height: usize,
    pub inferred: Cell<Option<Inferred>>,
}

pub(super) enum ExprKind<'s> {
    Number(Literal<'s>),
    Bool(bool),
    Text(String),
    Name(&'s str),
    Index(Box<Expr<'s>>, Vec<Expr<'s>>),
    Member(Box<Expr<'s>>, Token<'s>),
    /// `&place`.
    Pointer(Box<Expr<'s>>),
    /// `array as [type]`.
    Reinterpret(Box<Expr<'s>>, Token<'s>),
    /// The elements of a table.
    List(Vec<Expr<'s>>),
    /// A range among indices, with its start and its end if they are written.
    Slice([Option<Box<Expr<'s>>>; 2]),
    Call(Token<'s>, Vec<Expr<'s>>),
    Unary(Op, Box<Expr<'s>>),
    Cast(Box<Expr<'s>>, Scalar),
    /// Operators of one precedence, applied from the left.
    Chain(Box<Expr<'s>>, Vec<Link<'s>>),
    Tuple(Vec<Expr<'s>>),
    /// The body of a map: its parameters, its statements and its value.
    Closure(Vec<Token<'s>>, Block<'s>, Box<Expr<'s>>),
}

pub(super) struct Link<'s> {
    pub operator: Operator,
    pub span: Span,
    pub operand: Expr<'s>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Op(Op),
    AndAlso,
    OrElse,
    Range,
}

impl<'s> Expr<'s> {
    pub fn is_slice(&self) -> bool {
        matches!(self.kind, ExprKind::Slice(_))
    }

    /// The members of a tuple, or else the expression itself.
    pub fn members(&self) -> &[Expr<'s>] {
        if let ExprKind::Tuple(members) = &self.kind { members } else { std::slice::from_ref(self) }
    }
}
