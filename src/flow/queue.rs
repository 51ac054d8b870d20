//! Branch packets that have been read but not yet followed through the code.
//!
//! Reading packets and walking code are two loops because each is hard on the branch predictor. In
//! one loop, every TNT packet's end would cost a misprediction. Here the outcomes form one row.

/// How many packets are read ahead. The queue stays in the first-level cache.
const PACKETS: usize = 512;
const ITEMS: usize = 8 * PACKETS;

/// One branch's outcome or target: the number of its packet, above two bits for the kind.
#[derive(Clone, Copy)]
pub struct Item(u16);

const TARGET: u16 = 2;

impl Item {
    #[inline(always)]
    pub fn is_target(self) -> bool {
        self.0 & TARGET != 0
    }

    /// For an outcome, the edge to follow: 1 if the branch was taken.
    #[inline(always)]
    pub fn edge(self) -> usize {
        usize::from(self.0 & 1)
    }

    /// 0 or 1 for an outcome, and more for a target.
    #[inline(always)]
    pub fn kind(self) -> usize {
        usize::from(self.0 & 3)
    }

    #[inline(always)]
    fn packet(self) -> usize {
        usize::from(self.0 >> 2) % PACKETS
    }
}

/// The outcomes in each one-byte TNT packet, oldest first, and their number.
static SHORT_OUTCOMES: ([[u16; 8]; 128], [u8; 128]) = {
    let (mut outcomes, mut counts) = ([[0; 8]; 128], [0; 128]);
    let mut payload: usize = 1;
    while payload < 128 {
        let count = payload.ilog2() as usize;
        let mut index = 0;
        while index < count {
            outcomes[payload][index] = (payload >> (count - 1 - index) & 1) as u16;
            index += 1;
        }
        counts[payload] = count as u8;
        payload += 1;
    }
    (outcomes, counts)
};

pub struct Queue {
    items: [Item; ITEMS + 8],
    times: [u64; PACKETS],
    /// The offset after each packet.
    offsets: [usize; PACKETS],
    targets: [u64; PACKETS],
}

/// How much of a queue is filled. It is kept apart so that it can stay in registers.
#[derive(Clone, Copy)]
pub struct Fill {
    pub items: usize,
    packets: usize,
}

impl Fill {
    #[inline(always)]
    pub fn is_full(self) -> bool {
        self.packets >= PACKETS
    }
}

impl Queue {
    /// The index of the first real item. The one before it stands for all earlier packets.
    pub const FIRST: usize = 1;

    pub fn new() -> Self {
        Self {
            items: [Item(0); ITEMS + 8],
            times: [0; PACKETS],
            offsets: [0; PACKETS],
            targets: [0; PACKETS],
        }
    }

    /// Empties the queue. `now` is the time of the last packet that was followed.
    pub fn restart(&mut self, now: u64) -> Fill {
        self.times[0] = now;
        Fill { items: Self::FIRST, packets: 1 }
    }

    #[inline(always)]
    fn push_packet(&mut self, fill: &mut Fill, time: u64, offset: usize) -> u16 {
        let packet = fill.packets % PACKETS;
        (self.times[packet], self.offsets[packet]) = (time, offset);
        fill.packets += 1;
        (packet as u16) << 2
    }

    /// `payload` is the outcomes below a leading 1, as in a one-byte TNT packet.
    #[inline(always)]
    pub fn push_short_outcomes(&mut self, fill: &mut Fill, payload: u8, time: u64, offset: usize) {
        let packet = self.push_packet(fill, time, offset);
        let (outcomes, counts) = &SHORT_OUTCOMES;
        let payload = usize::from(payload) % 128;
        // All eight places are written, which is one vector store.
        for (item, outcome) in
            self.items[fill.items % ITEMS..][..8].iter_mut().zip(outcomes[payload])
        {
            *item = Item(outcome | packet);
        }
        fill.items += usize::from(counts[payload]);
    }

    pub fn push_outcomes(
        &mut self,
        fill: &mut Fill,
        bits: u64,
        count: u8,
        time: u64,
        offset: usize,
    ) {
        let packet = self.push_packet(fill, time, offset);
        for bit in (0..count).rev() {
            self.items[fill.items % ITEMS] = Item(packet | (bits >> bit & 1) as u16);
            fill.items += 1;
        }
    }

    #[inline(always)]
    pub fn push_target(&mut self, fill: &mut Fill, target: u64, time: u64, offset: usize) {
        self.targets[fill.packets % PACKETS] = target;
        self.items[fill.items % ITEMS] = Item(self.push_packet(fill, time, offset) | TARGET);
        fill.items += 1;
    }

    #[inline(always)]
    pub fn item(&self, index: usize) -> Item {
        self.items[index % ITEMS]
    }

    #[inline(always)]
    pub fn items(&self, end: usize) -> &[Item] {
        &self.items[..end]
    }

    #[inline(always)]
    pub fn time(&self, item: Item) -> u64 {
        self.times[item.packet()]
    }

    pub fn offset(&self, item: Item) -> usize {
        self.offsets[item.packet()]
    }

    #[inline(always)]
    pub fn target(&self, item: Item) -> u64 {
        self.targets[item.packet()]
    }

    /// The index after the last item of the packet that the item at `index` is from.
    pub fn end_of_packet(&self, index: usize, fill: Fill) -> usize {
        (index..fill.items)
            .find(|&later| self.item(later).packet() != self.item(index).packet())
            .unwrap_or(fill.items)
    }

    /// Moves a deferred target in front of the outcomes from `index` on, which came after its branch.
    pub fn bring_forward(&mut self, index: usize, target: usize) {
        self.delay(index, self.time(self.item(target)));
        self.items[index..=target].rotate_right(1);
    }

    /// The outcomes from `index` on cannot be earlier than a deferred target that goes before them.
    pub fn delay(&mut self, index: usize, time: u64) {
        self.times[self.item(index).packet()] = time;
    }
}
