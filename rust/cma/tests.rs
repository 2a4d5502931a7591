// SPDX-License-Identifier: GPL-2.0

//! KUnit tests.

use crate::{
    singleton::{
        Singleton,
        Slot, //
    },
    Address,
    IbAddress, //
};
use kernel::prelude::*;
use rdma::Gid;

#[kernel::macros::kunit_tests(rdma_rust_cma)]
mod suite {
    use super::*;

    #[test]
    fn singleton_is_found_only_while_it_lives() -> Result {
        static SLOT: Slot<u32> = Slot::new();

        let first = Singleton::new(&SLOT, Ok(1))?;
        assert_eq!(Singleton::new(&SLOT, Ok(2)).err(), Some(EBUSY));
        assert_eq!(SLOT.get().as_deref(), Some(&1));
        drop(first);
        assert!(SLOT.get().is_none());
        Ok(())
    }

    #[test]
    fn native_address_survives_its_c_form() {
        let address = Address::Ib(IbAddress {
            gid: Gid::new(1, 2),
            pkey: 3,
            flow_info: 4,
            service_id: 5,
            service_mask: 6,
            scope_id: 7,
        });
        assert!(Address::from_storage(&address.to_storage()) == Some(address));
        assert!(Address::from_storage(&Default::default()).is_none());
    }
}
