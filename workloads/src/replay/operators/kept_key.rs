use std::borrow::Cow;

use inorder_stm::BorrowedKey;

use crate::trace::Key;

/// A key as a table keeps it. A [`Key`] is made for each row, and has room for long text so that it
/// need not allocate. This is made once for each key, and takes under half the room.
pub(super) type KeptKey = smol_str::SmolStr;

impl BorrowedKey<KeptKey> for Key {
    #[inline]
    fn is(&self, key: &KeptKey) -> bool {
        self.as_str() == key
    }

    #[inline]
    fn to_key(&self) -> Cow<'_, KeptKey> {
        Cow::Owned(self.as_str().into())
    }
}
