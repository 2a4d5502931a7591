// SPDX-License-Identifier: GPL-2.0

//! CRC-32 at about the speed of the kernel's, so that the comparison is with a real limit.

/// The reflected polynomial.
const POLYNOMIAL: u32 = 0xedb8_8320;

/// Multiplies a reflected remainder by x to the power `bits`.
const fn shift(mut value: u32, mut bits: u32) -> u32 {
    while bits != 0 {
        value = (value >> 1) ^ (POLYNOMIAL * (value & 1));
        bits -= 1;
    }
    value
}

/// `TABLES[n][b]` is the remainder of byte `b` followed by `n` zero bytes.
static TABLES: [[u32; 256]; 16] = {
    let mut tables = [[0; 256]; 16];
    let mut index = 0;
    while index < 16 * 256 {
        tables[index / 256][index % 256] = shift(index as u32 % 256, 8 * (index as u32 / 256 + 1));
        index += 1;
    }
    tables
};

fn by_table(crc: u32, bytes: &[u8]) -> u32 {
    let blocks = bytes.chunks_exact(16);
    let rest = blocks.remainder();
    let crc = blocks.fold(crc, |crc, block| {
        let block = u128::from_le_bytes(block.try_into().unwrap()) ^ u128::from(crc);
        block
            .to_be_bytes()
            .iter()
            .zip(&TABLES)
            .fold(0, |sum, (&byte, table)| sum ^ table[usize::from(byte)])
    });
    rest.iter().fold(crc, |crc, &byte| {
        (crc >> 8) ^ TABLES[0][usize::from(crc as u8 ^ byte)]
    })
}

/// Continues `crc` over `bytes`, without inverting it before or after.
pub fn update(crc: u32, bytes: &[u8]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if bytes.len() >= 64 && is_x86_feature_detected!("pclmulqdq") {
        // SAFETY: The processor has the feature that the function is compiled for.
        return unsafe { by_folding(crc, bytes) };
    }
    by_table(crc, bytes)
}

/// Folds `bytes`, at least 64 of them, into 16 with the same remainder.
///
/// # Safety
///
/// The processor must have PCLMULQDQ.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "pclmulqdq")]
unsafe fn by_folding(crc: u32, bytes: &[u8]) -> u32 {
    use std::{
        arch::x86_64::*,
        mem::transmute, //
    };

    const fn factor(bits: u32) -> i64 {
        (shift(1 << 31, bits) as i64) << 1
    }
    let by_64 = _mm_set_epi64x(const { factor(512 - 32) }, const { factor(512 + 32) });
    let by_16 = _mm_set_epi64x(const { factor(128 - 32) }, const { factor(128 + 32) });
    let load = |block: &[u8], lane: usize| {
        transmute::<[u8; 16], __m128i>(block[16 * lane..][..16].try_into().unwrap())
    };
    let fold = |sum, factors, next| {
        let halves = [
            _mm_clmulepi64_si128(sum, factors, 0),
            _mm_clmulepi64_si128(sum, factors, 0x11),
        ];
        _mm_xor_si128(_mm_xor_si128(halves[0], halves[1]), next)
    };

    let mut sums = [0, 1, 2, 3].map(|lane| load(bytes, lane));
    sums[0] = _mm_xor_si128(sums[0], _mm_cvtsi32_si128(crc as i32));
    let mut blocks = bytes[64..].chunks_exact(64);
    for block in &mut blocks {
        for (lane, sum) in sums.iter_mut().enumerate() {
            *sum = fold(*sum, by_64, load(block, lane));
        }
    }
    let sum = sums[1..]
        .iter()
        .fold(sums[0], |sum, &next| fold(sum, by_16, next));
    by_table(
        by_table(0, &transmute::<__m128i, [u8; 16]>(sum)),
        blocks.remainder(),
    )
}

#[test]
fn both_methods_give_the_standard_crc() {
    assert_eq!(!update(!0, b"123456789"), 0xcbf4_3926);
    let bytes: Vec<u8> = (0..300u32).map(|index| (index * 37) as u8).collect();
    for len in 0..bytes.len() {
        let bitwise = bytes[..len]
            .iter()
            .fold(5, |crc, &byte| shift(crc ^ u32::from(byte), 8));
        assert_eq!(
            [update(5, &bytes[..len]), by_table(5, &bytes[..len])],
            [bitwise; 2]
        );
    }
}
