//! Draws a scenario from a seed.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use fastrand::Rng;
use prodcon::job::{Batch, Deduplicate, RateLimit, Settings};

use crate::scenario::*;
use crate::servers::Network;

const HOUR_MS: i64 = 3_600_000;
const MOST_CONSUMERS: u32 = 6;

fn one_of<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}

fn one_in(random: &mut Rng, times: u32) -> bool {
    random.u32(..times) == 0
}

pub fn scenario(seed: u64) -> Scenario {
    let random = &mut Rng::with_seed(seed);
    let mut scenario = Scenario {
        seed,
        workers: one_of(random, [1, 1, 2, 4]),
        item_bytes: one_of(random, [20, 20, 20, 3000, 70_000]),
        items_per_put: one_of(random, [1, 7, 1000]),
        has_operator: !one_in(random, 3),
        session_timeout: one_of(random, [secs(4), secs(10)]),
        network: Network { round_trip: ms(one_of(random, [1, 2, 5, 20])), flush: ms(one_of(random, [0, 1, 5])) },
        clock_offsets: (0..4).map(|_| one_of(random, [0, 0, -3000, 40, HOUR_MS, -HOUR_MS])).collect(),
        ..Scenario::new(random.u32(1..=MOST_CONSUMERS), random.u64(1..=80), Duration::ZERO)
    };
    let (longest, flaws) = (one_of(random, [0, 5, 100, 1200]), one_of(random, [0, 0, 10, 40]));
    let result_bytes = one_of(random, [0, 10, 6000]);
    scenario = scenario.doing(move |attempt| work(seed, attempt, longest, flaws, result_bytes));
    draw_settings(random, &mut scenario);
    draw_faults(random, &mut scenario);
    // Generous: every item on its own, several times over, at the lowest rate.
    let last_fault = scenario.faults.last().map_or(Duration::ZERO, |(at, _)| *at);
    scenario.time_limit = last_fault + secs(120) + ms(8 * (longest + 500)) * scenario.items as u32;
    scenario
}

/// `flaws` of a hundred items do not succeed at once.
fn work(
    seed: u64,
    Attempt { item, attempt, earlier_runs }: Attempt,
    longest: u64,
    flaws: u32,
    result_bytes: usize,
) -> Work {
    let random = &mut Rng::with_seed(BuildHasherDefault::<DefaultHasher>::new().hash_one((seed, item)));
    let exit_code = match (random.u32(..100) < flaws, random.u32(..8)) {
        (true, 0) => 1,
        (true, 1) => FATAL,
        (true, 2 | 3) if earlier_runs < 2 => LATER,
        (true, 4..) if attempt <= random.u32(1..=2) => 1,
        _ => 0,
    };
    Work { time: ms(random.u64(..=longest)), exit_code, result_bytes }
}

fn draw_limits(random: &mut Rng, settings: &mut Settings) {
    settings.permits = one_in(random, 3).then(|| one_of(random, [1, 2, 5]));
    settings.rate_limit = one_in(random, 4).then(|| RateLimit { items: one_of(random, [2, 20, 300]), per: secs(1) });
}

fn draw_settings(random: &mut Rng, scenario: &mut Scenario) {
    let dead = (1..=scenario.items).filter(|item| scenario.is_doomed(*item)).count() as u64;
    let settings = &mut scenario.settings;
    settings.producers = one_of(random, [None, Some(1), Some(1), Some(2)]);
    settings.gang.producers = settings.producers.unwrap_or(0);
    settings.gang.consumers = one_of(random, [1, settings.consumers]);
    settings.capacity = one_of(random, [1, 5, 30, 1000]);
    settings.max_bytes = (dead + one_of(random, [2, 10, 1000])) * scenario.item_bytes as u64;
    settings.retry.backoff = ms(one_of(random, [1, 100, 700]));
    settings.retry.tolerate_dead = one_of(random, [0, 1000]);
    settings.batch =
        one_in(random, 4).then(|| Batch { size: one_of(random, [2, 10]), wait: ms(one_of(random, [0, 300])) });
    settings.deduplicate =
        one_of(random, [None, None, Some(Deduplicate::WhilePending), Some(Deduplicate::Always { max_keys: 1000 })]);
    settings.results = one_of(random, [None, Some(4096), Some(16 << 20)]);
    scenario.reader_from = settings.results.map(|_| ms(one_of(random, [0, 0, 5000])));
    draw_limits(random, settings);
}

fn draw_faults(random: &mut Rng, scenario: &mut Scenario) {
    let (mut at, mut settings, timeout) = (Duration::ZERO, scenario.settings.clone(), scenario.session_timeout);
    let longest_gap = one_of(random, [30, 300, 3000]);
    for _ in 0..one_of(random, [0, 3, 8, 20]) {
        at += ms(random.u64(..longest_gap));
        let pod = random.usize(..settings.consumers as usize + settings.producers.unwrap_or(1) as usize);
        let length = timeout.mul_f64(one_of(random, [0.01, 0.04, 0.1, 0.3, 0.8, 1.2, 2.0]));
        let jump = one_of(random, [-HOUR_MS, -3000, 3000, HOUR_MS]);
        let fault = match random.u32(..14) {
            0..3 => Fault::LoseReplies(pod),
            3 => Fault::CutOff(pod, length),
            4 => Fault::Delay(pod, length, ms(one_of(random, [50, 400, 1000]))),
            5 | 6 => Fault::Freeze(pod, length),
            7 => Fault::Crash(pod..pod + random.usize(1..3), ms(one_of(random, [0, 500]))),
            8 => Fault::CrashWorker(pod),
            9 => Fault::Delete(pod),
            10 => Fault::Outage(length),
            11 if random.bool() => Fault::JumpClock(pod, jump),
            11 => Fault::JumpLeaderClock(jump),
            _ if !scenario.has_operator => Fault::LoseReplies(pod),
            _ => {
                match random.u32(..4) {
                    0 => settings.consumers = random.u32(settings.gang.consumers..=MOST_CONSUMERS),
                    1 => settings.suspended ^= true,
                    _ => draw_limits(random, &mut settings),
                }
                Fault::Edit(settings.clone().into())
            }
        };
        scenario.faults.push((at, fault));
    }
    if settings.suspended {
        scenario.faults.push((at + secs(2), Fault::Edit(Settings { suspended: false, ..settings }.into())));
    }
}
