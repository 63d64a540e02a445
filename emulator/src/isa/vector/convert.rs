//! Vector conversions. From a float to an integer they truncate and saturate, and NaN gives zero, as Rust's `as` does.

use wavefit_amdgpu::Fp8;

use crate::isa::Context;
use crate::isa::vector::lane::{Denormals, Operation, op};
use crate::number::minifloat::{self, Format};
use crate::number::{Brain, Float, Half};

fn pack(low: u16, high: u16) -> u32 {
    u32::from(low) | u32::from(high) << 16
}

fn pack_bytes(low: u8, high: u8) -> u16 {
    u16::from_le_bytes([low, high])
}

pub fn lookup(name: &str, context: &Context) -> Option<Operation> {
    let byte = |index: u32| op(move |a: u32| f32::from((a >> (index * 8)) as u8));
    Some(match name {
        "v_cvt_f32_f16" => op(|a: Half| a.wide() as f32),
        "v_cvt_hi_f32_f16" => op(|a: u32| Half((a >> 16) as u16).wide() as f32),
        "v_cvt_f32_bf16" => op(|a: Brain| f32::from_bits(pack(0, a.0))).denormals(Denormals::Keep),
        "v_cvt_f16_f32" => op(|a: f32| Half::narrow(a.into())),
        "v_cvt_f64_f32" => op(|a: f32| f64::from(a)),
        "v_cvt_f32_f64" => op(|a: f64| a as f32),

        "v_cvt_f16_i16" => op(|a: i16| Half::narrow(a.into())),
        "v_cvt_f16_u16" => op(|a: u16| Half::narrow(a.into())),
        "v_cvt_f32_i32" => op(|a: i32| a as f32),
        "v_cvt_f32_u32" => op(|a: u32| a as f32),
        "v_cvt_f64_i32" => op(|a: i32| f64::from(a)),
        "v_cvt_f64_u32" => op(|a: u32| f64::from(a)),
        "v_cvt_f32_ubyte0" => byte(0),
        "v_cvt_f32_ubyte1" => byte(1),
        "v_cvt_f32_ubyte2" => byte(2),
        "v_cvt_f32_ubyte3" => byte(3),

        "v_cvt_i16_f16" => op(|a: Half| a.wide() as i16),
        "v_cvt_u16_f16" => op(|a: Half| a.wide() as u16),
        "v_cvt_i32_f32" => op(|a: f32| a as i32),
        "v_cvt_u32_f32" => op(|a: f32| a as u32),
        "v_cvt_i32_f64" => op(|a: f64| a as i32),
        "v_cvt_u32_f64" => op(|a: f64| a as u32),
        "v_cvt_flr_i32_f32" | "v_cvt_floor_i32_f32" => op(|a: f32| a.floor() as i32),
        "v_cvt_rpi_i32_f32" | "v_cvt_nearest_i32_f32" => op(|a: f32| (a.wide() + 0.5).floor() as i32),
        "v_cvt_i32_i16" => op(|a: i16| i32::from(a)),
        "v_cvt_u32_u16" => op(|a: u16| u32::from(a)),

        "v_pack_b32_f16" => op(|a: Half, b: Half| pack(a.0, b.0)),
        "v_cvt_pk_f16_f32" => op(|a: f32, b: f32| pack(Half::narrow(a.into()).0, Half::narrow(b.into()).0)),
        "v_cvt_pk_bf16_f32" => op(|a: f32, b: f32| pack(Brain::narrow(a.into()).0, Brain::narrow(b.into()).0)),
        "v_cvt_pkrtz_f16_f32" | "v_cvt_pk_rtz_f16_f32" => op(|a: f32, b: f32| {
            minifloat::F16.narrow_toward_zero(a.into()) | minifloat::F16.narrow_toward_zero(b.into()) << 16
        }),
        "v_cvt_pk_i16_f32" => op(|a: f32, b: f32| pack(a as i16 as u16, b as i16 as u16)),
        "v_cvt_pk_u16_f32" => op(|a: f32, b: f32| pack(a as u16, b as u16)),
        "v_cvt_pk_u16_u32" => op(|a: u32, b: u32| pack(a.min(0xffff) as u16, b.min(0xffff) as u16)),
        "v_cvt_pk_i16_i32" => {
            op(|a: i32, b: i32| pack(a.clamp(-0x8000, 0x7fff) as u16, b.clamp(-0x8000, 0x7fff) as u16))
        }
        "v_sat_pk_u8_i16" => {
            op(|a: u32| pack_bytes((a as i16).clamp(0, 255) as u8, ((a >> 16) as i16).clamp(0, 255) as u8))
        }
        "v_ashr_pk_i8_i32" => shift_and_saturate(-128, 127),
        "v_ashr_pk_u8_i32" => shift_and_saturate(0, 255),
        _ => return eight_bit(name, context.processor.fp8?),
    })
}

fn shift_and_saturate(min: i32, max: i32) -> Operation {
    op(move |a: i32, b: i32, count: u32| {
        let byte = |value: i32| (value >> (count % 32)).clamp(min, max) as u8;
        pack_bytes(byte(a), byte(b))
    })
}

fn eight_bit(name: &str, encoding: Fp8) -> Option<Operation> {
    let format: Format = match (encoding, name.contains("bf8")) {
        (Fp8::Ocp, false) => minifloat::E4M3,
        (Fp8::Ocp, true) => minifloat::E5M2,
        (Fp8::Fnuz, false) => minifloat::E4M3_FNUZ,
        (Fp8::Fnuz, true) => minifloat::E5M2_FNUZ,
    };
    let single = move |code: u32| format.widen(code) as f32;
    let half = move |code: u32| Half::narrow(format.widen(code));
    let byte = move |value: f64| format.narrow(value) as u8;
    Some(match name.replace("bf8", "fp8").as_str() {
        "v_cvt_f32_fp8" => op(single),
        "v_cvt_f16_fp8" => op(half),
        "v_cvt_pk_f32_fp8" => op(move |a: u16| single(a.into()).bits() | single((a >> 8).into()).bits() << 32),
        "v_cvt_pk_f16_fp8" => op(move |a: u16| pack(half(a.into()).0, half((a >> 8).into()).0)),
        "v_cvt_pk_fp8_f32" => op(move |a: f32, b: f32| pack_bytes(byte(a.into()), byte(b.into()))),
        "v_cvt_pk_fp8_f16" => {
            op(move |a: u32| pack_bytes(byte(Half(a as u16).wide()), byte(Half((a >> 16) as u16).wide())))
        }
        _ => return None,
    })
}
