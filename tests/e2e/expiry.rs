//! A file that leaves a bucket in the middle of a query, from a stand-in that picks the moment.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::harness::{Lab, Stacks};

/// Lists one file, and answers that many requests for it.
fn serve(file: Vec<u8>, mut answers: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let (size, date) = (file.len(), "<LastModified>2026-03-01T00:00:00Z</LastModified>");
    let entry = format!("<Contents><Key>store/a.parquet</Key><Size>{size}</Size>{date}</Contents>");
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok);
            let head = Vec::from_iter(head.take_while(|line| !line.is_empty()));
            let range =
                head.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'));
            let (status, body) = match range {
                None => (
                    "200 OK".into(),
                    format!("<ListBucketResult>{entry}</ListBucketResult>").into_bytes(),
                ),
                Some(_) if answers == 0 => ("404 Not Found".into(), Vec::new()),
                Some((first, last)) => {
                    answers -= 1;
                    let body = file[first.parse().unwrap()..=last.parse().unwrap()].to_vec();
                    (
                        format!(
                            "206 Partial Content\r\nContent-Range: bytes {first}-{last}/{size}"
                        ),
                        body,
                    )
                }
            };
            let head = format!(
                "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                body.len()
            );
            let _ = stream.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    format!("http://{address}")
}

#[test]
fn a_file_that_is_deleted_during_a_query_counts_whole_or_not_at_all() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    // The two have different clocks, so each makes a row group.
    lab.write("a.folded", "a;f 1000\n");
    lab.run(
        "perfkit convert a.folded \"$PROGRAMS/../corpus/parquet/version-1.parquet\" -o a.parquet",
    );
    let fold = "perfkit convert -e '*' --weight samples -o - --format folded";
    let all = Stacks::parse(&lab.run(&format!("{fold} a.parquet")).stdout).total();
    let file = std::fs::read(lab.path("a.parquet")).unwrap();
    let mut totals = Vec::from_iter((0..64).step_by(3).map(|answers| {
        let keys = "AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test no_proxy=127.0.0.1";
        let endpoint = serve(file.clone(), answers);
        let query = format!("env {keys} AWS_ENDPOINT_URL={endpoint} {fold} s3://bucket/store");
        Stacks::parse(&lab.run(&query).stdout).total()
    }));
    totals.dedup();
    assert_eq!(totals, [0, all]);
}
