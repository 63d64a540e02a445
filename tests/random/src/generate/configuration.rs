//! Picks the targets and options that a case runs with.

use wavefit::{Pass, Shape, Target};

use crate::{Choices, Configuration};

const MAIN_TARGETS: [&str; 10] =
    ["gfx942", "gfx90a", "gfx950", "gfx803", "gfx900", "gfx1010", "gfx1030", "gfx1100", "gfx1201", "gfx1250"];

pub(super) fn configurations(choices: &mut Choices) -> Vec<Configuration> {
    let mut configurations = Vec::new();
    for chance in [100, 12, 0] {
        let start = choices.made().len();
        if !choices.percent(chance) {
            break;
        }
        configurations.push(configuration(choices));
        choices.end_span(start);
    }
    configurations
}

fn configuration(choices: &mut Choices) -> Configuration {
    let mut targets: Vec<_> =
        Target::amd_gpus().map(|target| (if MAIN_TARGETS.contains(&target.name()) { 15 } else { 1 }, target)).collect();
    targets
        .sort_by_key(|(_, target)| MAIN_TARGETS.iter().position(|&name| name == target.name()).unwrap_or(usize::MAX));
    let mut configuration = Configuration::new(choices.weighted(&targets));
    let options = &mut configuration.options;
    options.shape = choices.weighted(&[(3, Shape::Exact), (1, Shape::Guard), (1, Shape::Loop)]);
    options.checked = choices.percent(20);
    options.attributes = !choices.percent(20);
    options.wave_size = (choices.percent(20)
        && configuration.target.amd().is_some_and(|amd| amd.processor().supports_wave_size(64)))
    .then_some(64);
    options.width = choices.weighted(&[(6, u32::MAX), (1, 1), (1, 2)]);
    options.preload = choices.percent(15);
    let passes = [Pass::Narrow, Pass::Hoist, Pass::Reduce, Pass::Merge, Pass::ShortBlocks];
    options.without = passes.into_iter().filter(|_| choices.percent(10)).collect();
    configuration.pins = if choices.percent(10) { choices.within(1..=255) as u8 } else { 0 };
    configuration.shuffle_seed = Some(choices.within(0..=3) as u64).filter(|&seed| seed != 0);
    configuration
}
