//! A hash that is the same on every machine and in every release.
//!
//! Shards and tie-breaks depend on it, so changing it would move work and replicas on an upgrade.

/// FNV-1a over the parts, then a finalizer so that similar names do not sort alike.
pub fn stable<'a>(parts: impl IntoIterator<Item = &'a str>) -> u64 {
    let bytes = parts
        .into_iter()
        .flat_map(|part| part.bytes().chain([0xff]));
    let mut hash = bytes.fold(0xcbf2_9ce4_8422_2325_u64, |h, b| {
        (h ^ u64::from(b)).wrapping_mul(0x100_0000_01b3)
    });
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
