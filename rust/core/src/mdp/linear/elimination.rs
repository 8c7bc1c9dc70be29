//! Solving with a [`Matrix`] one strongly connected component at a time, each by the method that
//! suits it. It also finds the closed classes of a chain, and their stationary laws.

use super::chain::Side;
use super::feedback::Feedback;
use super::matrix::Matrix;
use super::profile::{self, Profile};
use super::refined::{self, Refined};
use super::tiny::{self, Tiny};
use crate::Result;
use crate::mdp::graph::{Graph, poll_sometimes, strong_components};
use crate::mdp::model::NONE;

/// Up to this many states, looking for components costs more than it saves.
const FEW_STATES: usize = 16;

/// A closed class is pinned afresh if some state is visited this much more often than its pin.
const WORST_PIN: f64 = 1e4;

enum Factorisation {
    Profile(Profile),
    Feedback(Feedback),
    Refined(Box<Refined>),
}

/// A component of several states, or a closed one.
struct Part {
    component: usize,
    /// In the order of the factorisation's rows.
    states: Vec<u32>,
    /// None for a single state.
    factorisation: Option<Factorisation>,
    /// For a closed class, the state whose value is zero.
    pin: Option<u32>,
}

#[derive(Default)]
pub struct Elimination {
    /// The caller writes this, and then factorises.
    pub matrix: Matrix,
    /// Each state's long-run share of its closed class, or zero. See [`Elimination::classify`].
    pub shares: Vec<f64>,
    /// About how many operations the last factorisation took.
    pub work: f64,
    /// For a small matrix, which is not split.
    tiny: Tiny,
    small: Profile,
    is_split: bool,
    components: Graph,
    parts: Vec<Part>,
    inverse_diagonal: Vec<f64>,
    /// Each state's place in the component at hand, or [`NONE`].
    places: Vec<u32>,
}

impl Elimination {
    /// Where the chain never leaks, solutions are about 1e100 times the right side.
    pub fn factorise(&mut self) -> Result<()> {
        if self.matrix.size() > FEW_STATES {
            return self.split(false);
        }
        self.ensure_leaks();
        (self.is_split, self.work) = (false, 0.0);
        if self.matrix.size() > tiny::MOST_STATES {
            return self.small.factorise(&self.matrix);
        }
        self.tiny.factorise(&self.matrix);
        Ok(())
    }

    /// As [`Elimination::factorise`], but a class that never leaks is *closed*: one of its most
    /// visited states is pinned to the value zero, and visits stop on entering it.
    pub fn classify(&mut self) -> Result<()> {
        self.shares.resize(self.matrix.size(), 0.0);
        self.split(true)
    }

    /// The states of each closed class.
    pub fn closed_classes(&self) -> impl Iterator<Item = &[u32]> {
        self.parts.iter().filter(|part| part.pin.is_some()).map(|part| &part.states[..])
    }

    fn ensure_leaks(&mut self) {
        for row in 0..self.matrix.size() {
            if self.matrix.leaks[row] < 1e-80 {
                // Any one of its chances tells the scale of a row well enough.
                let scale = self.matrix.row(row).next().map_or(0.0, |(_, chance)| chance);
                self.matrix.leaks[row] += 1e-100 * scale + 1e-180;
            }
        }
    }

    fn split(&mut self, pins: bool) -> Result<()> {
        let size = self.matrix.size();
        self.components = strong_components(&self.matrix.starts, &self.matrix.columns)?;
        (self.is_split, self.work) =
            (true, 40.0 * size as f64 + 20.0 * self.matrix.entries() as f64);
        self.parts.clear();
        self.places.clear();
        self.places.resize(size, NONE);
        let leaky: Vec<bool> = self.matrix.leaks.iter().map(|&leak| !pins | (leak > 0.0)).collect();
        self.ensure_leaks();
        self.inverse_diagonal.clear();
        self.inverse_diagonal.extend((0..size).map(|row| 1.0 / self.matrix.diagonal(row)));
        let earlier_shares =
            std::mem::replace(&mut self.shares, vec![0.0; usize::from(pins) * size]);
        for component in 0..self.components.states() {
            poll_sometimes(component)?;
            let states = self.components.of(component);
            if let &[state] = states {
                if !leaky[state as usize] && self.matrix.targets(state as usize).is_empty() {
                    self.shares[state as usize] = 1.0;
                    let (states, pin) = (vec![state], Some(state));
                    self.parts.push(Part { component, states, factorisation: None, pin });
                }
                continue;
            }
            let mut part =
                Part { component, states: states.to_vec(), factorisation: None, pin: None };
            self.number(&part.states);
            let stays = |&state: &u32| {
                let inside = |&to: &u32| self.places[to as usize] != NONE;
                !leaky[state as usize] && self.matrix.targets(state as usize).iter().all(inside)
            };
            let closed = part.states.iter().all(stays);
            let layout = self.arrange(&mut part.states);
            if closed {
                self.pin(&mut part, &layout, &earlier_shares)?;
            } else {
                part.factorisation = Some(self.factorise_part(&part, &layout)?);
            }
            part.states.iter().for_each(|&state| self.places[state as usize] = NONE);
            self.parts.push(part);
        }
        Ok(())
    }

    fn number(&mut self, states: &[u32]) {
        (0..).zip(states).for_each(|(place, &state)| self.places[state as usize] = place);
    }

    /// The places of the states in the component at hand to which one leads.
    fn local_targets(&self, state: u32) -> impl Iterator<Item = usize> {
        let places = self.matrix.targets(state as usize).iter().map(|&to| self.places[to as usize]);
        places.filter(|&place| place != NONE).map(|place| place as usize)
    }

    /// Chooses the cheapest layout for states that are numbered in the search's finishing order,
    /// and puts them in its order.
    fn arrange(&mut self, states: &mut Vec<u32>) -> Layout {
        let (size, mut entries, mut feedback) = (states.len(), 0, vec![false; states.len()]);
        if size <= FEW_STATES {
            return Layout::Profile;
        }
        for (place, &state) in states.iter().enumerate() {
            entries += self.matrix.targets(state as usize).len();
            self.local_targets(state).for_each(|to| feedback[to] |= to > place);
        }
        let feedback: Vec<u32> =
            (0..size as u32).filter(|&place| feedback[place as usize]).collect();
        let count = feedback.len() as f64;
        let through_feedback = (entries + size) as f64 * (count / 4.0 + 2.0) + count.powi(3) / 16.0;
        if feedback.len() < 16 {
            self.work += through_feedback;
            return Layout::Feedback(feedback);
        }
        let mut sorted = states.clone();
        sorted.sort_unstable();
        self.number(&sorted);
        let span = |(place, &state): (usize, &u32)| {
            self.local_targets(state).fold((place, place), |(a, b), to| (a.min(to), b.max(to)))
        };
        let in_place = profile::cost(sorted.iter().enumerate().map(span)).0;
        let otherwise = (3000 * size + 100 * entries) as f64;
        self.work += otherwise.min(in_place).min(through_feedback);
        if through_feedback < in_place.min(otherwise) {
            self.number(states);
            return Layout::Feedback(feedback);
        }
        *states = sorted;
        if in_place < otherwise { Layout::Profile } else { Layout::Wide }
    }

    /// The part's own rows and columns. The ways out of it, and all of its pin's row, are leaks.
    fn local_matrix(&self, part: &Part) -> Result<Matrix> {
        let entries = part.states.iter().map(|&state| self.matrix.targets(state as usize).len());
        let mut local = Matrix::default();
        local.reset(part.states.len(), entries.sum())?;
        for &state in &part.states {
            local.add_row(|row| {
                if part.pin == Some(state) {
                    return 1.0;
                }
                let mut leak = self.matrix.leaks[state as usize];
                for (to, chance) in self.matrix.row(state as usize) {
                    row.push_if(self.places[to] != NONE, self.places[to] as usize, chance);
                    leak += if self.places[to] == NONE { chance } else { 0.0 };
                }
                leak
            });
        }
        Ok(local)
    }

    fn factorise_part(&self, part: &Part, layout: &Layout) -> Result<Factorisation> {
        let local = self.local_matrix(part)?;
        Ok(match layout {
            Layout::Profile => {
                let mut profile = Profile::default();
                profile.factorise(&local)?;
                Factorisation::Profile(profile)
            }
            Layout::Feedback(states) => {
                Factorisation::Feedback(Feedback::new(local, states.clone())?)
            }
            Layout::Wide => Factorisation::Refined(Box::new(Refined::new(local)?)),
        })
    }

    /// Finds a closed class's stationary law from the visits between returns to its pin. A pin that
    /// is seldom visited would cost the values their precision, but it still shows a better one.
    fn pin(&mut self, part: &mut Part, layout: &Layout, earlier_shares: &[f64]) -> Result<()> {
        let most = |figure: &dyn Fn(usize) -> f64| {
            let better = |a: &usize, b: &usize| {
                figure(*a).total_cmp(&figure(*b)).then(part.states[*b].cmp(&part.states[*a]))
            };
            (0..part.states.len()).max_by(better).expect("a class has states")
        };
        if matches!(layout, Layout::Wide) {
            let unpinned = self.local_matrix(part)?;
            if let Some(law) = refined::stationary_by_iteration(&unpinned)? {
                part.pin = Some(part.states[most(&|place| law[place])]);
                part.factorisation = Some(self.factorise_part(part, layout)?);
                part.states
                    .iter()
                    .zip(law)
                    .for_each(|(&state, share)| self.shares[state as usize] = share);
                return Ok(());
            }
        }
        let mut pin = most(&|place| earlier_shares[part.states[place] as usize]);
        let mut visits = vec![0.0; part.states.len()];
        for _ in 0..4 {
            part.pin = Some(part.states[pin]);
            let mut factorisation = self.factorise_part(part, layout)?;
            visits.fill(0.0);
            for (to, chance) in self.matrix.row(part.states[pin] as usize) {
                visits[self.places[to] as usize] += chance;
            }
            factorisation.solve(Side::Visits, &mut visits)?;
            (visits[pin], part.factorisation) = (1.0, Some(factorisation));
            pin = most(&|place| visits[place].abs());
            if visits[pin].abs() <= WORST_PIN {
                break;
            }
        }
        let total: f64 = visits.iter().map(|visits| visits.max(0.0)).sum();
        for (&state, visits) in part.states.iter().zip(visits) {
            self.shares[state as usize] = visits.max(0.0) / total;
        }
        Ok(())
    }

    /// Replaces `x` by the solution for that right side. On the side of the visits, a state of a
    /// closed class gets the mass that enters the class there.
    pub fn solve(&mut self, side: Side, x: &mut [f64]) -> Result<()> {
        match side {
            Side::Values if self.is_split => self.solve_values(x)?,
            Side::Visits if self.is_split => self.solve_visits(x)?,
            _ if x.len() > tiny::MOST_STATES => self.small.solve(side, x),
            _ => self.tiny.solve(side, x),
        }
        Ok(())
    }

    fn solve_values(&mut self, x: &mut [f64]) -> Result<()> {
        let (matrix, mut local) = (&self.matrix, Vec::new());
        let mut parts = self.parts.iter_mut().peekable();
        for component in 0..self.components.states() {
            poll_sometimes(component)?;
            let Some(part) = parts.next_if(|part| part.component == component) else {
                let state = self.components.of(component)[0] as usize;
                x[state] = (x[state] + matrix.gather(state, x)) * self.inverse_diagonal[state];
                continue;
            };
            local.clear();
            local.extend(part.states.iter().map(|&state| std::mem::take(&mut x[state as usize])));
            for (right, &state) in local.iter_mut().zip(&part.states) {
                *right = match part.pin {
                    None => *right + matrix.gather(state as usize, x),
                    Some(pin) if pin == state => 0.0,
                    Some(_) => *right,
                };
            }
            if let Some(factorisation) = &mut part.factorisation {
                factorisation.solve(Side::Values, &mut local)?;
            }
            part.states.iter().zip(&local).for_each(|(&state, &value)| x[state as usize] = value);
        }
        Ok(())
    }

    fn solve_visits(&mut self, x: &mut [f64]) -> Result<()> {
        let (matrix, mut local) = (&self.matrix, Vec::new());
        let mut parts = self.parts.iter_mut().rev().peekable();
        for component in (0..self.components.states()).rev() {
            poll_sometimes(component)?;
            match parts.next_if(|part| part.component == component) {
                None => {
                    let state = self.components.of(component)[0] as usize;
                    x[state] *= self.inverse_diagonal[state];
                    matrix.scatter(state, x[state], x);
                }
                Some(Part { states, factorisation: Some(factorisation), pin: None, .. }) => {
                    local.clear();
                    local.extend(states.iter().map(|&state| x[state as usize]));
                    factorisation.solve(Side::Visits, &mut local)?;
                    let visits = || states.iter().map(|&state| state as usize).zip(&local);
                    visits().for_each(|(state, &visits)| matrix.scatter(state, visits, x));
                    visits().for_each(|(state, &visits)| x[state] = visits);
                }
                Some(_) => {}
            }
        }
        Ok(())
    }
}

enum Layout {
    Profile,
    /// With the places of the feedback states.
    Feedback(Vec<u32>),
    Wide,
}

impl Factorisation {
    fn solve(&mut self, side: Side, x: &mut [f64]) -> Result<()> {
        match self {
            Factorisation::Profile(profile) => profile.solve(side, x),
            Factorisation::Feedback(feedback) => feedback.solve(side, x),
            Factorisation::Refined(refined) => refined.solve(side, x)?,
        }
        Ok(())
    }
}
