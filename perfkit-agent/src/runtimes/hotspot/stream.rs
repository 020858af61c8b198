//! HotSpot's compressed numbers: the UNSIGNED5 coding of `compressedStream.hpp`.

/// How many of the lowest byte values are never written.
#[derive(Clone, Copy)]
pub struct Encoding(u32);

/// A byte from here up is followed by more.
const FIRST_HIGH: u32 = 192;

impl Encoding {
    pub fn of(version: u32) -> Self {
        Self((version >= 20).into())
    }

    pub fn unsigned(self, bytes: &mut &[u8]) -> Option<u32> {
        let mut sum = 0u32;
        for place in 0..5 {
            let byte = u32::from(*bytes.split_off_first()?);
            sum = sum.wrapping_add(byte.checked_sub(self.0)? << (6 * place));
            if byte < FIRST_HIGH {
                break;
            }
        }
        Some(sum)
    }

    pub fn signed(self, bytes: &mut &[u8]) -> Option<i32> {
        self.unsigned(bytes).map(|number| (number >> 1) as i32 ^ -((number & 1) as i32))
    }
}

#[cfg(test)]
mod tests {
    use super::Encoding;

    #[test]
    fn newer_versions_leave_out_the_zero_byte() {
        let [old, new] = [17, 21].map(Encoding::of);
        assert_eq!(old.unsigned(&mut &[200, 2][..]), Some(328));
        assert_eq!(new.unsigned(&mut &[200, 2][..]), Some(263));
        assert_eq!((old.signed(&mut &[5][..]), new.signed(&mut &[5][..])), (Some(-3), Some(2)));
        assert_eq!((new.unsigned(&mut &[0][..]), old.unsigned(&mut &[255][..])), (None, None));
    }
}
