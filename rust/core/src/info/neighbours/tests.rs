use super::*;
use crate::runtime::simd::at_each_level;
use rand_xoshiro::Xoshiro256PlusPlus;
use rand_xoshiro::rand_core::{RngCore, SeedableRng};

fn estimate(variables: Variables, classes: Option<&[i64]>, k: usize) -> Result<f64> {
    Ok(mutual_information(&[Search { variables, classes, k, tie: 0.0 }])?[0])
}

/// Every pair of rows, compared.
fn by_brute_force(variables: &Variables, k: usize) -> f64 {
    let Variables { x, y, given } = *variables;
    let rows = x[0].len();
    let digamma = |count: usize| (1..count).map(|n| 1.0 / n as f64).sum::<f64>();
    let term = |row: usize| {
        let distances = |parts: &[&[&[f64]]]| -> Vec<f64> {
            let columns = parts.concat();
            let apart = |other| columns.iter().map(move |c: &&[f64]| c[row] - c[other]);
            (0..rows).map(|other: usize| apart(other).map(f64::abs).fold(0.0, f64::max)).collect()
        };
        let mut joint = distances(&[x, y, given]);
        joint.sort_by(f64::total_cmp);
        let radius = joint[k].max(1e-300);
        let within =
            |distances: Vec<f64>| digamma(distances.iter().filter(|&&d| d < radius).count());
        let own = if joint[k] == 0.0 { within(joint) } else { digamma(k) };
        own + within(distances(&[given]))
            - within(distances(&[x, given]))
            - within(distances(&[y, given]))
    };
    (0..rows).map(term).sum::<f64>() / rows as f64
}

#[test]
fn matches_brute_force_with_and_without_ties() {
    let mut bits = Xoshiro256PlusPlus::seed_from_u64(0);
    for (rows, k) in [(2, 1), (15, 3), (16, 15), (17, 1), (100, 20), (333, 5), (1100, 4)] {
        for (widths, levels) in [[1, 1, 0], [2, 1, 0], [1, 1, 1], [2, 1, 3]]
            .into_iter()
            .flat_map(|widths| [3, 40, 1 << 30].map(|levels| (widths, levels)))
        {
            let mut column =
                || Vec::from_iter((0..rows).map(|_| (bits.next_u32() % levels).into()));
            let owned = widths.map(|width| Vec::from_iter((0..width).map(|_| column())));
            let [x, y, given] = &owned.each_ref().map(|v| Vec::from_iter(v.iter().map(|c| &c[..])));
            let variables = Variables { x, y, given };
            let expected = by_brute_force(&variables, k);
            at_each_level(|| {
                let found = estimate(variables, None, k).unwrap();
                assert!((found - expected).abs() < 1e-12, "{rows} {widths:?} {levels}");
            });
        }
    }
}

#[test]
fn classes_match_brute_force_on_codes_far_apart() {
    let mut bits = Xoshiro256PlusPlus::seed_from_u64(1);
    for (rows, count, k) in [(4, 2, 1), (35, 5, 6), (333, 3, 5), (900, 40, 4)] {
        for levels in [3, 40, 1 << 20] {
            let x = Vec::from_iter((0..rows).map(|_| f64::from(bits.next_u32() % levels)));
            let codes = Vec::from_iter((0..rows).map(|row| row % count));
            let y = Vec::from_iter(codes.iter().map(|&code| code as f64 * 1e7));
            let expected = by_brute_force(&Variables { x: &[&x], y: &[&y], given: &[] }, k);
            let alone = Variables { x: &[&x], y: &[], given: &[] };
            let found = estimate(alone, Some(&codes), k).unwrap();
            assert!((found - expected).abs() < 1e-12, "{rows} {levels}");
            assert!(estimate(alone, Some(&codes), (rows / count) as usize).is_err());
        }
    }
}

#[test]
fn refuses_what_it_cannot_search() {
    let attempt =
        |x: &[f64], k| estimate(Variables { x: &[x], y: &[&[0.0, 1.0, 2.0]], given: &[] }, None, k);
    assert!(attempt(&[0.0, 1.0, 3.0], 2).is_ok());
    assert!(attempt(&[0.0, 1.0, 3.0], 3).is_err());
    assert!(attempt(&[0.0, 1.0], 1).is_err());
    assert!(attempt(&[0.0, f64::NAN, 3.0], 1).is_err());
}
