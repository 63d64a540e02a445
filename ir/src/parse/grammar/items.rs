//! Items and types.

use super::Parser;
use crate::parse::lexer::{Kind, Token};
use crate::parse::syntax::{Body, Expr, Item, ItemKind, Type};
use crate::{Effects, ErrorKind, Result, Scalar};

impl<'s> Parser<'s> {
    pub(super) fn item(&mut self) -> Result<Item<'s>> {
        let (origin, is_external) = (self.origin()?, self.eat("extern"));
        let effects = is_external.then(|| if self.eat("pure") { Effects::Pure } else { Effects::Memory });
        match (self.peek(0).text, is_external) {
            ("fn", _) | ("const" | "kernel" | "struct", false) => {}
            (_, true) => return Err(self.unexpected("`fn`")),
            (_, false) => return Err(self.unexpected("`kernel`, `fn`, `const`, `struct` or `extern`")),
        }
        let (keyword, name) = (self.advance().text, self.name()?);
        let kind = match keyword {
            "const" => {
                let (ty, value) = self.constant()?;
                self.end_statement()?;
                ItemKind::Const { ty, value }
            }
            "struct" => {
                self.expect("{")?;
                ItemKind::Struct(self.list("}", |this| this.typed_name(Self::value_type))?)
            }
            _ => {
                self.expect("(")?;
                let params = self.list(")", |this| this.typed_name(Self::ty))?;
                let results = if self.eat("->") { self.one_or_several(Self::value_type)? } else { Vec::new() };
                let body = match effects {
                    Some(effects) => {
                        let symbol = if self.eat("=") { self.text("a symbol in quotes")? } else { name.text.into() };
                        self.end_statement().map(|()| Body::External(symbol, effects))?
                    }
                    None => Body::Block(self.block()?),
                };
                ItemKind::Function { is_kernel: keyword == "kernel", params, results, body }
            }
        };
        Ok(Item { name, kind, origin, mentions: std::mem::take(&mut self.mentions) })
    }

    /// What follows a constant's name.
    pub(super) fn constant(&mut self) -> Result<(Type<'s>, Expr<'s>)> {
        self.expect(":")?;
        let ty = if self.peek(0).text == "[" { self.ty()? } else { Type::Named(self.type_name()?) };
        self.expect("=")?;
        Ok((ty, self.expr()?))
    }

    fn typed_name(&mut self, ty: fn(&mut Self) -> Result<Type<'s>>) -> Result<(Token<'s>, Type<'s>)> {
        Ok((self.name()?, self.expect(":").and_then(|()| ty(self))?))
    }

    pub(super) fn scalar(&mut self) -> Result<Scalar> {
        if self.peek(0).kind != Kind::Word {
            return Err(self.unexpected("a scalar type"));
        }
        let token = self.advance();
        let unknown = || match crate::Type::named(token.text) {
            Some(_) => ErrorKind::bad_value("this type", "a scalar's; `as` converts each component of a vector"),
            None => ErrorKind::unknown("type", token.text, Scalar::ALL.iter().map(|ty| ty.name())),
        };
        Scalar::named(token.text).ok_or_else(|| token.span.error(self.source, unknown()))
    }

    pub(super) fn type_name(&mut self) -> Result<Token<'s>> {
        if self.peek(0).kind != Kind::Word {
            return Err(self.unexpected("a type's name"));
        }
        // A function may have the name of a built-in type.
        let name = self.peek(0).text;
        self.mentions.extend(crate::Type::named(name).is_none().then_some((name, true)));
        Ok(self.advance())
    }

    fn ty(&mut self) -> Result<Type<'s>> {
        let mutable = self.eat("mut");
        if !mutable && self.peek(0).text != "[" {
            return self.value_type();
        }
        let (element, dims) = self.array_type()?;
        Ok(Type::Array { mutable, element, dims })
    }

    pub(super) fn value_type(&mut self) -> Result<Type<'s>> {
        let start = self.peek(0).span;
        if !self.eat("fragment") {
            return Ok(Type::Named(self.type_name()?));
        }
        self.expect("[")?;
        let (element, sides) = (self.scalar()?, self.dimensions()?);
        Ok(Type::Fragment { element, sides, span: self.since(start) })
    }

    pub(super) fn array_type(&mut self) -> Result<(Token<'s>, Vec<Expr<'s>>)> {
        self.expect("[")?;
        Ok((self.type_name()?, self.dimensions()?))
    }

    fn dimensions(&mut self) -> Result<Vec<Expr<'s>>> {
        if self.peek(0).text != "]" {
            self.expect(";")?;
        }
        self.list("]", Self::expr)
    }
}
