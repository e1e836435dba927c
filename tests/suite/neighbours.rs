//! One cluster's machines take nothing from another's that they cannot use.
