//! ZooKeeper recipes that share their znodes with Apache Curator.
