//! Times repeated launches with a device's events.

use std::time::Duration;

use wavefit::{Result, Stream};

/// Long enough for a GPU to raise its clocks.
const WARM_UP: Duration = Duration::from_millis(100);
/// A sample lasts at least about this long, so that the events' own cost and resolution do not show.
const SAMPLE: Duration = Duration::from_millis(1);
/// What all the samples may take, unless their number is given.
const BUDGET: Duration = Duration::from_secs(1);
const MOST_IN_A_SAMPLE: u32 = 1000;

/// The time of one launch, in each sample.
pub struct Timing {
    /// In rising order.
    pub samples: Vec<Duration>,
    pub launches_per_sample: u32,
}

impl Timing {
    /// The time that this share of the samples is below.
    pub fn quantile(&self, share: f64) -> Duration {
        let place = share * (self.samples.len() - 1) as f64;
        let [below, above] = [place.floor(), place.ceil()].map(|place| self.samples[place as usize]);
        below + (above - below).mul_f64(place.fract())
    }
}

/// The time of each of `samples` runs of `launches` launches. The host does not wait in between, so the device stays busy.
pub fn sample(stream: &Stream, samples: u32, launches: u64, launch: &dyn Fn() -> Result<()>) -> Result<Vec<Duration>> {
    // This one keeps the device busy while the host records the first event and makes the next launch.
    launch()?;
    let mut events = vec![stream.record()?];
    for _ in 0..samples {
        (0..launches).try_for_each(|_| launch())?;
        events.push(stream.record()?);
    }
    events.windows(2).map(|pair| pair[1].elapsed_since(&pair[0])).collect()
}

/// Warms up, and then takes this many samples, or else from 5 to 100 as time allows.
pub fn measure(stream: &Stream, samples: Option<u32>, launch: &dyn Fn() -> Result<()>) -> Result<Timing> {
    let (mut launches, mut spent) = (1, Duration::ZERO);
    let each = loop {
        let time = sample(stream, 1, launches.into(), launch)?[0];
        spent += time;
        if spent >= WARM_UP || launches >= 16 * MOST_IN_A_SAMPLE {
            break (time / launches).max(Duration::from_nanos(1));
        }
        launches *= 2;
    };
    let launches = (SAMPLE.div_duration_f64(each).ceil() as u32).clamp(1, MOST_IN_A_SAMPLE);
    let count = samples.unwrap_or((BUDGET.div_duration_f64(each * launches) as u32).clamp(5, 100));
    let mut samples =
        Vec::from_iter(sample(stream, count, launches.into(), launch)?.iter().map(|&time| time / launches));
    samples.sort();
    Ok(Timing { samples, launches_per_sample: launches })
}
