//! Who should run what. Every relay works this out from the same rows, and does its own part.

/// A piece of work. Relays are known by their index in a list that they all sort alike.
pub struct Claim {
    pub owner: Option<usize>,
    /// The live relays that are set up to run it.
    pub candidates: Vec<usize>,
}

/// Spreads work so that no relay has two pieces more than another that could take one.
///
/// With no `rotation`, work stays where it is unless it must move. Relays that serve many databases
/// give each a different one instead, so that the odd pieces do not all fall to the same relay.
pub fn assign(claims: &[Claim], relays: usize, rotation: Option<usize>) -> Vec<Option<usize>> {
    let keeps = |claim: &Claim| claim.owner.filter(|o| rotation.is_none() && claim.candidates.contains(o));
    let mut plan: Vec<_> = claims.iter().map(keeps).collect();
    let mut load = vec![0usize; relays];
    plan.iter().flatten().for_each(|relay| load[*relay] += 1);
    let mut settled = false;
    while !std::mem::replace(&mut settled, true) {
        // Work without an owner is placed first, so that less has to move.
        let mut order: Vec<_> = (0..claims.len()).collect();
        order.sort_by_key(|index| plan[*index].is_some());
        for index in order {
            let rank = |relay: &usize| (load[*relay], (relay + rotation.unwrap_or(0)) % relays);
            let Some(idlest) = claims[index].candidates.iter().copied().min_by_key(rank) else { continue };
            if plan[index].is_none_or(|owner| load[owner] >= load[idlest] + 2) {
                if let Some(owner) = plan[index].replace(idlest) {
                    load[owner] -= 1;
                }
                load[idlest] += 1;
                settled = false;
            }
        }
    }
    plan
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(owners: &[Option<usize>], relays: usize, rotation: Option<usize>) -> Vec<Option<usize>> {
        let claim = |owner: &Option<usize>| Claim { owner: *owner, candidates: (0..relays).collect() };
        assign(&owners.iter().map(claim).collect::<Vec<_>>(), relays, rotation)
    }

    #[test]
    fn a_second_relay_stands_by() {
        assert_eq!(plan(&[Some(1)], 2, None), [Some(1)]);
    }

    #[test]
    fn any_start_ends_even_and_then_stays() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let relays = rng.usize(1..5);
            let owners: Vec<_> = (0..rng.usize(1..10)).map(|_| rng.bool().then(|| rng.usize(..6))).collect();
            let first = plan(&owners, relays, None);
            let loads: Vec<_> =
                (0..relays).map(|r| first.iter().filter(|o| **o == Some(r)).count()).collect();
            assert_eq!(loads.iter().sum::<usize>(), owners.len());
            assert!(loads.iter().max().unwrap() - loads.iter().min().unwrap() <= 1);
            assert_eq!(plan(&first, relays, None), first);
        }
    }

    #[test]
    fn tenants_with_one_pipeline_each_spread_over_the_relays() {
        let owners: Vec<_> = (0..3).map(|tenant| plan(&[Some(0)], 3, Some(tenant))[0]).collect();
        assert_eq!(owners, [Some(0), Some(2), Some(1)]);
    }

    #[test]
    fn work_goes_only_to_relays_that_offer_it() {
        let claims = [Claim { owner: None, candidates: vec![1] }, Claim { owner: None, candidates: vec![] }];
        assert_eq!(assign(&claims, 2, None), [Some(1), None]);
    }
}
