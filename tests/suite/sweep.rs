//! A seeded slice of the sweep, with a real `kill -9` for each crash. See `docs/development/sweep.md`.

use capve_sweep::{Options, Scenario, sweep};

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_promises_hold_under_a_sample_of_faults() -> Result<()> {
    let summary = sweep(Bed::shared().await?, Options::quick()).await?;
    assert!(summary.passed(), "{:#?}\n{summary}", summary.violations);
    assert!(summary.lives >= Options::quick().lives, "{summary}");
    assert!(summary.faults().all(|(_, count)| count > 0), "{summary}");
    // A restore, a copy and an admin's copy, whichever of their kinds the seed chose.
    let acted = |names: &[&str]| summary.acts().any(|(name, _)| names.contains(&&*name));
    assert!(
        acted(&["RestoresWithStatus", "RestoresWithoutStatus"]),
        "{summary}"
    );
    assert!(acted(&["CopiesMachine", "CopiesTombstone"]), "{summary}");
    assert!(
        acted(&["Clones", "RestoresBeside", "RestoresInstead"]),
        "{summary}"
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_promises_hold_across_two_sites_and_against_a_tenant() -> Result<()> {
    let options = Options {
        scenario: vec![Scenario::Sites, Scenario::Tenant],
        cast: Some(Vec::new()),
        mixes_only: true,
        lives: 7,
        ..Options::quick()
    };
    let summary = sweep(Bed::shared().await?, options).await?;
    assert!(summary.passed(), "{:#?}\n{summary}", summary.violations);
    for actor in ["SiteLost", "Trespasses"] {
        assert!(summary.acts().any(|(name, _)| name == actor), "{summary}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_promises_hold_through_drains_and_edits() -> Result<()> {
    let options = Options {
        scenario: vec![Scenario::Drain, Scenario::Edits],
        cast: Some(Vec::new()),
        mixes_only: true,
        lives: 7,
        ..Options::quick()
    };
    let summary = sweep(Bed::shared().await?, options).await?;
    assert!(summary.passed(), "{:#?}\n{summary}", summary.violations);
    assert!(summary.to_string().contains("/migrate"), "{summary}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_promises_hold_beside_a_warm_pool() -> Result<()> {
    let options = Options {
        scenario: vec![Scenario::Warm],
        cast: Some(Vec::new()),
        mixes_only: true,
        lives: 4,
        ..Options::quick()
    };
    let summary = sweep(Bed::shared().await?, options).await?;
    assert!(summary.passed(), "{:#?}\n{summary}", summary.violations);
    assert!(
        summary.to_string().contains("proxmoxwarmpools"),
        "{summary}"
    );
    Ok(())
}
