//! A hash that is the same on every machine and in every release.
//!
//! Shards and tie-breaks depend on it, so changing it would move work and replicas on an upgrade.

const FNV_OFFSET_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_PRIME: u64 = 0x100_0000_01b3;

/// Ends each part. UTF-8 never has this byte, so `["ab", "c"]` differs from `["a", "bc"]`.
const SEPARATOR: u8 = 0xff;

/// Hashes the parts with FNV-1a, and then mixes the bits so that similar names do not sort alike.
pub fn stable<'a>(parts: impl IntoIterator<Item = &'a str>) -> u64 {
    let mut hash = FNV_OFFSET_BASIS;
    for part in parts {
        for byte in part.bytes() {
            hash = add_byte(hash, byte);
        }
        hash = add_byte(hash, SEPARATOR);
    }
    mix_bits(hash)
}

fn add_byte(hash: u64, byte: u8) -> u64 {
    (hash ^ u64::from(byte)).wrapping_mul(FNV_PRIME)
}

/// The finalizer of SplitMix64.
fn mix_bits(mut hash: u64) -> u64 {
    hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    hash ^ (hash >> 31)
}

#[cfg(test)]
mod tests {
    use super::stable;

    #[test]
    fn the_hash_is_frozen() {
        assert_eq!(
            stable(["eu-1", "default", "web"]),
            13_426_944_602_168_037_432
        );
    }

    #[test]
    fn part_boundaries_count() {
        assert_ne!(stable(["ab", "c"]), stable(["a", "bc"]));
    }
}
