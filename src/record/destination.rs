//! Where everything that is collected goes.

use super::Summary;
use super::image_saver::ImageSaver;
use crate::recording::write::DataFile;

pub(super) struct Destination {
    pub file: DataFile,
    pub images: ImageSaver,
    pub summary: Summary,
}
