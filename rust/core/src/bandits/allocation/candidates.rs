//! Which Gaussian arm is fastest to prove epsilon-good. With unequal variances it need not be the
//! best, but no other arm beats it in both mean and variance.

use super::Instance;
use super::gaussian::Solver;
use crate::Result;
use crate::bandits::model::variances::Variances;
use crate::numeric::select;
use crate::runtime::monitor;

pub fn fastest(solver: &mut Solver, instance: Instance, variances: &Variances) -> Result<usize> {
    let best = instance.best(None);
    let Some(each) = variances.each() else { return Ok(best) };
    let Instance { means, epsilon, .. } = instance;
    let reach =
        |leader: usize, rival: usize| instance.sign() * (means[leader] - means[rival]) + epsilon;
    let is_hopeful = |&arm: &usize| each[arm] < each[best] && reach(arm, best) >= 0.0;
    let mut front: Vec<usize> = (0..means.len()).filter(is_hopeful).collect();
    if front.is_empty() {
        return Ok(best);
    }
    front.push(best);
    let key = |&arm: &usize| (-instance.sign() * means[arm], each[arm], arm);
    select::sort(&mut front, |a, b| key(a).partial_cmp(&key(b)).expect("none is NaN"))?;
    let mut steadiest = f64::INFINITY;
    front
        .retain(|&arm| each[arm] < steadiest && std::mem::replace(&mut steadiest, each[arm]) > 0.0);

    // No arm of a stretch of the front is faster than one with the stretch's best mean and least
    // variance, set against others with its worst mean and least variance.
    let mut time_of = |stretch: &[usize]| {
        monitor::poll()?;
        let (first, last) = (stretch[0], stretch[stretch.len() - 1]);
        solver.load(instance, variances, means[first], first)?;
        stretch[1..].iter().for_each(|&arm| solver.set(arm, reach(first, last), each[last]));
        solver.solve(each[last], 1e-9)
    };
    let mut fastest = (time_of(&front[..1])?, front[0]);
    let mut open = vec![(0.0, &front[1..])];
    while let Some(place) = (0..open.len()).min_by(|&a, &b| f64::total_cmp(&open[a].0, &open[b].0))
    {
        let (bound, stretch) = open.swap_remove(place);
        if bound >= fastest.0 {
            break;
        }
        for half in <[_; 2]>::from(stretch.split_at(stretch.len() / 2)) {
            match *half {
                [] => {}
                [arm] => {
                    let time = time_of(half)?;
                    fastest = if time < fastest.0 { (time, arm) } else { fastest };
                }
                _ => open.push((time_of(half)?, half)),
            }
        }
    }
    Ok(fastest.1)
}
