//! Makes vectors and structures of scalars and takes them apart, for the accesses and the intrinsics that have several.

use inkwell::values::InstructionOpcode;

use super::emitter::built;
use super::{Emitter, Ty, Val};

impl<'c> Emitter<'_, 'c> {
    /// The vector of integers or floats of one type.
    pub fn vector(&self, elements: &[Val<'c>]) -> Val<'c> {
        let empty = match elements[0].get_type() {
            Ty::FloatType(float) => float.vec_type(elements.len() as u32),
            integer => integer.into_int_type().vec_type(elements.len() as u32),
        };
        let insert = |vector, (place, &element)| {
            built(self.builder.build_insert_element(vector, element, self.int(32, place).into_int_value(), ""))
        };
        (0..).zip(elements).fold(empty.get_poison(), insert).into()
    }

    pub fn elements(&self, vector: Val<'c>) -> Vec<Val<'c>> {
        let vector = vector.into_vector_value();
        let element =
            |place: u32| self.builder.build_extract_element(vector, self.int(32, place.into()).into_int_value(), "");
        (0..vector.get_type().get_size()).map(element).map(built).collect()
    }

    /// The same bits as another type.
    pub fn reinterpret(&self, value: Val<'c>, ty: Ty<'c>) -> Val<'c> {
        self.cast(InstructionOpcode::BitCast, value, ty)
    }

    /// The vector of some values' encodings.
    fn encodings(&self, values: &[Val<'c>]) -> Val<'c> {
        self.vector(&Vec::from_iter(values.iter().map(|&value| self.encode(value, self.bits(value.get_type())))))
    }

    /// The word of small values, the first lowest.
    pub fn word(&self, values: &[Val<'c>]) -> Val<'c> {
        self.reinterpret(self.encodings(values), self.int_type(32))
    }

    /// Calls a function that gives a structure of `count` values of one type.
    pub fn call_for_several(&self, name: &str, ty: Ty<'c>, count: usize, arguments: &[Val<'c>]) -> Vec<Val<'c>> {
        let results = self.call(name, self.context.struct_type(&vec![ty; count], false).into(), arguments);
        (0..count as u32)
            .map(|place| built(self.builder.build_extract_value(results.into_struct_value(), place, "")))
            .collect()
    }

    /// One load of neighbouring elements.
    pub fn load_several(&self, element: Ty<'c>, count: u32, pointer: Val<'c>, alignment: u32) -> Vec<Val<'c>> {
        let vector = self.load(self.int_type(self.bits(element)).into_int_type().vec_type(count).into(), pointer);
        let load = inkwell::values::BasicValue::as_instruction_value(&vector).expect("a load is an instruction");
        load.set_alignment(alignment).expect("it is a power of two");
        self.elements(vector).into_iter().map(|encoding| self.decode(encoding, element)).collect()
    }

    pub fn store_several(&self, pointer: Val<'c>, values: &[Val<'c>], alignment: u32) {
        self.store(pointer, self.encodings(values)).set_alignment(alignment).expect("it is a power of two");
    }
}
