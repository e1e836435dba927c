//! A host that the cluster calls online, and that takes calls and answers none.

use capve_sim::{Fault, Gate, Rule, TaskFault, Timings};

use crate::prelude::*;
use crate::support::*;

#[tokio::test]
async fn machines_on_other_hosts_do_not_wait_for_one_that_hangs() -> Result<()> {
    // In real time, so that each call to the host stays open for 40 s.
    let setup = World::setup().sim(|sim| sim.time_scale(1.0));
    let world = setup.flag("concurrency", "6").start().await?;
    world.sim.set_timings(|timings: &mut Timings| {
        (timings.full_copy, timings.start, timings.upload_ssh) = (0.1, 0.1, 0.0);
        timings.forward_timeout = 600.0;
    });
    // One machine waits for a task there, and as many as may talk to Proxmox at once for a read.
    let (task, reads) = (Gate::new(), ["r1", "r2", "r3"]);
    for name in reads {
        world.machine(name).spec(on("pve3")).await?;
    }
    only_booted(&world, &reads).await?;
    let held = Fault::Task(TaskFault::Hold(task.clone()));
    world
        .sim
        .inject(Rule::on("POST", START, held).node("pve3"))?;
    world.machine("task").spec(on("pve3")).await?;
    world.reason("task", "Starting").await?;

    let (before, hung_at) = (world.sim.request_count(), world.sim.now());
    world.sim.hang_host("pve3", true)?;
    for name in reads {
        world.kube.delete(kind::MACHINE, name).await?;
    }
    let hangs = |sim: &capve_sim::Sim| {
        let requests = sim.requests_since(before);
        requests.iter().any(|request| request.is("GET", CONFIG))
    };
    world.until_sim("a read hangs", hangs).await?;
    // What is remembered of the host must have run out.
    world.pass_time(10).await;

    world.machine("a").await?;
    assert_ne!(booted(&world, "a").await?.host, "pve3");
    let took = world.sim.now() - hung_at;
    assert!(took < 39.0, "it waited for a call to time out: {took} s");
    Ok(())
}

#[tokio::test]
async fn a_host_that_hangs_is_named_and_its_work_goes_on_when_it_answers() -> Result<()> {
    let world = World::start().await?;
    world.machine("a").spec(on("pve3")).await?;
    booted(&world, "a").await?;
    world.sim.hang_host("pve3", true)?;
    world.kube.delete(kind::MACHINE, "a").await?;
    says(&world, "a", "HostUnreachable", "pve3").await?;

    world.sim.hang_host("pve3", false)?;
    clean_end(&world).await
}
